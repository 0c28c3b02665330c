import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.stats import false_discovery_control, fisher_exact

from dr_models import UserError, read_expression
from dr_models.analysis.interpret.enrichment import depths, enrich
from dr_models.analysis.interpret.genesets import GeneSets, read_gene_sets, read_gmt
from dr_models.analysis.interpret.names import describe_latents, name_latents
from dr_models.analysis.interpret.weights import attributions, gene_weights
from dr_models.cli import benchmark
from dr_models.cli.interpret import interpret
from dr_models.cli.settings import compose_settings
from dr_models.data.simulate import Simulation
from dr_models.encoder.activity import FILE, Activity
from dr_models.encoder.frozen import FrozenEncoder
from dr_models.networks.plain import PlainNetwork


def random_problem(seed, n_latents=20, n_genes=1700, n_sets=60):
    rng = np.random.default_rng(seed)
    genes = [f"g{number}" for number in range(n_genes)]
    weights = pd.DataFrame(rng.normal(size=(n_latents, n_genes)), [f"z{n}" for n in range(n_latents)], genes)
    members = rng.random((n_sets, n_genes)) < rng.uniform(0.01, 0.2, (n_sets, 1))
    return weights, GeneSets(np.array([f"set{n}" for n in range(n_sets)]), sparse.csr_array(members * 1))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The programs of the `compendium` fixture."""
    folder = tmp_path_factory.mktemp("planted")
    Simulation(n_genes=400, n_programs=6).write_phenotype_studies(folder)
    return folder / "programs.gmt"


@pytest.fixture
def export(fit, evaluate):
    def run(model):
        evaluate(folder := fit(model))
        return folder.path / "encoder"

    return run


def tsv(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False)


def test_p_is_the_best_fisher_test_corrected_for_the_choice():
    weights, sets = random_problem(0, n_latents=3, n_sets=6)
    weights.iloc[0] -= sets.members.toarray()[0]
    table = enrich(weights, sets).discoveries(1).set_index(["latent", "gene_set"])
    assert len(table) == 18
    for (latent, name), row in table.iterrows():
        inside = sets.members.toarray()[list(sets.names).index(name)] == 1
        ranks = [weights.loc[latent].rank(ascending=way).to_numpy() for way in (True, False)]
        counts = [pd.crosstab(rank <= depth, inside) for rank in ranks for depth in depths(1700)]
        expected = min(fisher_exact(count, alternative="greater").pvalue for count in counts) * 6
        assert row["p"] == pytest.approx(min(expected, 1), rel=1e-8, abs=0)
    np.testing.assert_allclose(table["fdr"], false_discovery_control(table["p"]))
    assert table.loc[("z0", "set0"), "end"] == "low"


def test_noise_is_hardly_ever_named_even_beside_strong_latents():
    falsely_named = 0
    for seed in range(20):
        weights, sets = random_problem(seed)
        assert (enrich(weights, sets).log_p < np.log(0.01)).mean() < 0.02
        weights.iloc[:10] += 3 * sets.members.toarray()[:10]
        names = describe_latents(weights, enrich(weights, sets))
        assert [name.split(":")[0] for name in names["name"][:10]] == [f"set{n}(+)" for n in range(10)]
        falsely_named += (names["gene_set"][10:] != "").sum()
    assert falsely_named <= 0.05 * 200


def test_a_set_with_few_of_the_top_genes_names_nothing_however_small_its_p():
    weights, sets = random_problem(0, n_latents=2)
    inside = sets.members.toarray()[sets.sizes.argmax()] == 1
    weights.loc[:, inside] += 3
    weights.iloc[0, np.flatnonzero(~inside)[:25]] = np.arange(40, 15, -1)
    enrichment = enrich(weights, sets)
    assert (enrichment.log_p.min(1) < -50).all()
    names = describe_latents(weights, enrichment, between_studies=np.array([0.95, 0.3]))
    top = [" ".join(genes.split()[:3]) for genes in names["top_genes"]]
    assert names["name"].tolist() == [
        f"{top[0]} [mostly between studies]",
        f"{sets.names[sets.sizes.argmax()]}(+): {top[1]}",
    ]


def test_the_order_of_tied_genes_names_nothing():
    weights, _ = random_problem(0, n_latents=2)
    weights.iloc[0], weights.iloc[1, :1690] = 1.0, 0.0
    first_genes = GeneSets(np.array(["first"]), sparse.csr_array((np.arange(1700) < 100)[None] * 1))
    names = describe_latents(weights, enrich(weights, first_genes))
    assert list(names["gene_set"]) == ["", ""]
    assert names["name"][0] == "all genes alike"


def test_attributions_are_the_decoders_mean_slopes():
    torch.manual_seed(0)
    network = PlainNetwork(30, 4, [16]).double().requires_grad_(False)
    references = np.random.default_rng(0).normal(size=(5, 4))
    slopes = torch.stack([torch.func.jacrev(network.decode)(row) for row in torch.tensor(references)])
    torch.testing.assert_close(attributions(network, references, np.full(4, 1e-4)), slopes.mean(0).T.numpy())


def test_ica_components_get_the_names_of_the_planted_programs(export, planted, tmp_path):
    encoder = export("cica")
    interpret(encoder, tmp_path / "out", planted)
    latents = tsv(tmp_path / "out" / "latents.tsv")
    assert len(set(latents["gene_set"]) - {""}) >= 5
    assert list(latents.iloc[-1][["latent", "name"]]) == ["sample_mean", "all genes alike"]
    assert name_latents(FrozenEncoder(encoder), planted) == dict(latents[["latent", "name"]].to_numpy())
    programs, genes = read_gmt(planted), tsv(tmp_path / "out" / "genes.tsv").query("rank <= 10")
    shares = [
        genes[genes["latent"] == row.latent]["gene"].isin(programs[row.gene_set]).mean()
        for row in latents.query("gene_set != ''").itertuples()
    ]
    assert sum(share >= 0.8 for share in shares) >= 5  # the sixth component is the lineages' difference


@pytest.mark.parametrize("model", ["pca", "ae", "ae_plain", "avae"])
def test_the_stored_activity_is_that_of_the_training_samples(model, export, compendium, tmp_path):
    encoder = FrozenEncoder(export(model))
    interpret(encoder.folder, tmp_path / "out")
    frame = read_expression(compendium)
    frame = frame[encoder.seen(frame)]
    latents = pd.DataFrame(encoder.encode(frame), frame.index, encoder.latent_names)
    first = tsv(tmp_path / "out" / "samples.tsv").query("rank == 1").set_index(["end", "latent"])["sample"]
    assert first["high"].to_dict() == latents.idxmax().to_dict()
    assert first["low"].to_dict() == latents.idxmin().to_dict()
    assert gene_weights(encoder).std(axis=1).min() > 0


def test_the_benchmark_names_the_latent_that_carries_the_phenotype(export, planted, tmp_path):
    study = (f"studies={planted.with_name('index.tsv')}", "only=[strong-a]", f"encoders=[{export('cica')}]")
    quick = ("representations=[]", "penalties=[lasso]", "n_repeats=1", "n_permutations=0", "n_jobs=1")
    benchmark.run(compose_settings("benchmark", *study, *quick, f"genesets={planted}"))
    selected = tsv(tmp_path / "results" / "selection.tsv")
    (row,) = selected[selected["name"].str.startswith("SIMULATED_PROGRAM_1(")].to_dict("records")
    assert row["frequency"] == 1
    assert f"{row['predictor']}: {row['name']} (100%)" in (tmp_path / "results" / "report.html").read_text()


def test_activity_by_study():
    latents = np.array([[0.0, 1], [0, -1], [4, 1], [4, -1], [4, 0]])
    activity = Activity.measure([latents[:2], latents[2:]], np.array(list("vwxyz")), np.array(list("bbaaa")))
    np.testing.assert_allclose(activity.between_studies, [1, 0], atol=1e-6)
    assert [activity.studies[row] for row in activity.study_rows[:, 0, 0]] == [("a", 3), ("b", 2)]
    assert activity.study_values[:, 0, 0].tolist() == [4, 0]


def test_other_data_hostile_names_and_existing_outputs(export, planted, tmp_path):
    encoder, out, sets = export("pca"), tmp_path / "out", tmp_path / "sets.gmt"
    sets.write_text(planted.read_text().replace("SIMULATED", "=<b>$x_$"))
    interpret(encoder, out, sets, data=planted.with_name("strong-a.h5"))
    assert set(tsv(out / "samples.tsv")["study"]) == {"strong-a"}
    assert tsv(out / "enrichment.tsv")["gene_set"].str.startswith("'=").all()
    assert "&lt;b&gt;" in (page := (out / "report.html").read_text()) and "<b>" not in page
    with pytest.raises(UserError, match="already exists"):
        interpret(encoder, out)
    (encoder / FILE).unlink()
    with pytest.raises(UserError, match="export it again"):
        interpret(encoder, out, overwrite=True)


GMT = "first, big\tnote\tTP53\tHLA-A\tMYC\tMYC\nsecond\t\tMYC\tEGFR\tOTHER\n"
GENES = ["EGFR", "HLA-A", "MYC", "TP53", "KRAS"]


@pytest.mark.parametrize(
    "content",
    [
        GMT,
        "\ufeffMy sets\n\n" + GMT.replace("\n", "\t\t\r\n"),
        GMT.replace("\t", ";").replace("MYC", " myc "),
        GMT.replace("first, big", '"first, big"').replace("\t", ",") + ",,,\n",
        GMT + GMT + "empty\tnote\n",
    ],
)
def test_gene_sets_as_people_save_them(content, tmp_path):
    (path := tmp_path / "sets.gmt").write_bytes(content.encode())
    sets = read_gene_sets(path, GENES, min_size=2)
    assert list(sets.names) == ["first, big", "second"]
    assert sets.members.toarray().tolist() == [[0, 1, 1, 1, 0], [1, 0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no gene sets"),
        ("a\tb\tFBgn1\tFBgn2\n", "none of the encoder's genes"),
        (GMT, "--min-size"),
        (GMT + "second\t\tKRAS\n", "two different sets named 'second'"),
    ],
)
def test_unusable_gene_sets(content, message, tmp_path):
    (path := tmp_path / "sets.gmt").write_text(content)
    with pytest.raises(UserError, match=message):
        read_gene_sets(path, GENES)
