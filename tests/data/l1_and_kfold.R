# Writes l1_and_kfold.json. Run it in this folder: Rscript l1_and_kfold.R
suppressPackageStartupMessages({
  library(rstanarm)
  library(projpred)
})
scored <- function(result) {
  table <- summary(result, stats = "elpd", type = c("mean", "se"))$selection
  list(ranking = solution_terms(result), elpd = table[[3]], elpd_se = table[[4]])
}
case <- function(file, formula, family) {
  data <- read.csv(file)
  fit_call <- call("stan_glm", formula, data = quote(data), family = family, seed = 1, refresh = 0,
    prior = hs(global_scale = 0.1), chains = 1, warmup = 500, iter = 1000, thin = 10
  )
  fit <- eval(fit_call)
  folds <- rep_len(1:3, nrow(data))
  fits <- lapply(1:3, function(k) {
    fit_call$data <- data[folds != k, ]
    eval(fit_call)
  })
  reference <- get_refmodel(fit, cvfits = structure(list(fits = fits), K = 3, folds = folds))
  kfold <- function(method) {
    scored(cv_varsel(reference,
      method = method, cv_method = "kfold", K = 3, nclusters = 1, ndraws_pred = 50,
      verbose = FALSE, nlambda = 2000
    ))
  }
  list(
    draws = lapply(c(list(fit), fits), function(one) unname(as.matrix(one))),
    forward = kfold("forward"), l1 = kfold("L1")
  )
}
cases <- list(
  gaussian = case("gaussian_data.csv", y ~ x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9, gaussian()),
  bernoulli = case("bernoulli_data.csv", y ~ x1 + x2 + x3 + x4 + x5 + x6, binomial())
)
jsonlite::write_json(cases, "l1_and_kfold.json", digits = 6)
