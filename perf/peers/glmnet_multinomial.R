# Rscript glmnet_multinomial.R FOLDER: the multinomial lasso's probabilities for each fold in that folder.
suppressMessages(library(glmnet))
folder <- commandArgs(TRUE)[1]
rows <- read.csv(file.path(folder, "rows.csv"))  # y, then each split's inner fold, or 0 for a test row
size <- file.size(file.path(folder, "x.bin")) / 8
x <- matrix(readBin(file.path(folder, "x.bin"), "double", size), nrow(rows), byrow = TRUE)
found <- matrix(0, nrow(rows), max(rows$y) + 1)
for (folds in rows[-1]) {
  train <- folds > 0
  weights <- 1 / tabulate(rows$y[train] + 1)[rows$y[train] + 1]  # equal classes, as ours has them
  fit <- suppressWarnings(
    cv.glmnet(
      x[train, ], factor(rows$y[train]), weights, family = "multinomial", foldid = folds[train], nlambda = 25
    )
  )
  found[!train, ] <- predict(fit, x[!train, , drop = FALSE], s = "lambda.min", type = "response")[, , 1]
}
write.table(found, file.path(folder, "found.txt"), row.names = FALSE, col.names = FALSE)
