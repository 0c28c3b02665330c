# Writes simulated data, and what limma makes of them. Run it in this folder: Rscript make.R
library(limma)
set.seed(1)
samples <- data.frame(
  group = rep(c("a", "b", "c"), 8), age = round(runif(24, 20, 80)),
  triple = rep(1:8, each = 3), partly = c(rep(1:6, each = 2), 7:18)
)
values <- matrix(rnorm(40 * 24), 40) + matrix(rnorm(40 * 18), 40)[, samples$partly]
values <- round(values * exp(rnorm(40, sd = 0.5)) + outer(1:40 <= 8, samples$group == "b") * 3, 2)
write.table(cbind(samples, z = t(values)), "samples.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

tested <- function(name, formula, terms, ...) {
  fit <- eBayes(lmFit(values, model.matrix(formula, samples), ...))
  table <- topTable(fit, terms, Inf, sort.by = "none")
  data.frame(case = name, effect = signif(table[[1]], 8), p = signif(table$P.Value, 8), fdr = signif(table$adj.P.Val, 8))
}
groups <- c("groupb", "groupc")
correlation <- duplicateCorrelation(values, model.matrix(~group, samples), block = samples$partly)$consensus
write.table(rbind(
  tested("groups", ~group, groups),
  tested("b - a", ~group, "groupb"),
  tested("adjusted", ~ group + age, groups),
  tested("continuous", ~ age + group, "age"),
  tested("paired", ~ group + age + factor(triple), groups),
  tested("partly paired", ~group, groups, block = samples$partly, correlation = correlation)
), "expected.tsv", sep = "\t", quote = FALSE, row.names = FALSE)
