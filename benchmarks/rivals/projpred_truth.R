# projpred's validated curve, its curve on a test set, and its intervals, from a gaussian fit's draws.
# Usage: Rscript projpred_truth.R job.json result.json
suppressPackageStartupMessages(library(projpred))
paths <- commandArgs(trailingOnly = TRUE)
job <- jsonlite::fromJSON(paths[1])
rows <- read.csv(job$data, stringsAsFactors = TRUE)
rows$row <- seq_len(nrow(rows))
train <- rows[seq_len(job$training_rows), ]
test <- rows[-seq_len(job$training_rows), ]
means <- matrix(readBin(job$means, "double", nrow(rows) * length(job$sigma)), nrow(rows))

reference <- init_refmodel(
  object = list(), data = train, formula = as.formula(job$formula), family = gaussian(),
  dis = job$sigma,
  ref_predfun = function(fit, newdata = NULL) means[(if (is.null(newdata)) train else newdata)$row, ],
  extract_model_data = function(object, newdata = NULL, wrhs = NULL, orhs = NULL, extract_y = TRUE) {
    if (is.null(newdata)) newdata <- train
    list(y = newdata$y, weights = rep(1, nrow(newdata)), offset = rep(0, nrow(newdata)))
  }
)
draws <- as.matrix(project(reference, solution_terms = job$terms, ndraws = 100, seed = 1))
names <- sub("^\\(Intercept\\)$", "Intercept", sub("^b_", "", colnames(draws)))
names[grepl("^(sd_g__Intercept|Sigma\\[g:)", names)] <- "1|g_sigma"
intervals <- lapply(seq_along(names), function(j) quantile(draws[, j], c(0.05, 0.95)))
result <- list(intervals = setNames(intervals, names))

if (job$sizes > 0) {
  options <- list(
    reference, method = "forward", nterms_max = job$sizes, nclusters = 1, nclusters_pred = 1,
    verbose = FALSE, seed = 1
  )
  held_out <- list(data = test, offset = rep(0, nrow(test)), weights = rep(1, nrow(test)), y = test$y)
  curve <- function(found) summary(found, stats = "elpd", type = c("diff", "diff.se"))$selection
  shown <- curve(do.call(cv_varsel, options))
  true <- curve(do.call(varsel, c(options, list(d_test = held_out))))
  result <- c(result, list(shown = shown$diff, se = shown$diff.se, true = true$diff))
}
jsonlite::write_json(result, paths[2], digits = NA)
