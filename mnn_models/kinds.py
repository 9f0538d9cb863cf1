"""The survival models, by the name that users type. Each is imported only when asked for."""

KINDS = {
    "ph-mnn": "mnn_models.ph:ProportionalHazardsMNN",
    "dh-mnn": "mnn_models.dh:DirectHazardMNN",
    "qr-mnn": "mnn_models.qr:QuantileRegressionMNN",
    "cox": "mnn_models.cox:Cox",
    "deepsurv": "mnn_models.deepsurv:DeepSurv",
    "deephit": "mnn_models.deephit:DeepHit",
    "lasso-qr": "mnn_models.lasso_qr:LassoQuantileRegression",
}
