# Time cv.glmnet on the problem that perf/logistic.py wrote to a folder: Rscript glmnet_cv.R FOLDER ALPHA...
suppressMessages(library(glmnet))
folder <- commandArgs(TRUE)[1]
rows <- read.csv(file.path(folder, "rows.csv"))
values <- file.path(folder, "x.bin")
x <- matrix(readBin(values, "double", file.size(values) / 8), nrow(rows), byrow = TRUE)
spread <- sqrt(colMeans(scale(x, scale = FALSE)^2))
invisible(cv.glmnet(x[, order(-spread)[1:2]], rows$y, family = "binomial", foldid = rows$fold))  # warm-up

paths <- lapply(as.numeric(commandArgs(TRUE)[-1]), function(alpha) {
  used <- system.time(cv <- cv.glmnet(x, rows$y, family = "binomial", alpha = alpha, foldid = rows$fold))
  fit <- cv$glmnet.fit
  beta <- fit$beta * spread
  penalty <- alpha * Matrix::colSums(abs(beta)) + (1 - alpha) * Matrix::colSums(beta^2) / 2
  data.frame(
    l1_ratio = alpha,
    seconds = used[["user.self"]] + used[["sys.self"]],
    objective = deviance(fit) / (2 * nrow(x)) + fit$lambda * penalty
  )
})
write.csv(do.call(rbind, paths), file.path(folder, "glmnet.csv"), row.names = FALSE)
