"""The screening models, by the name that users type. Each is imported only when asked for."""

KINDS = {
    "hmm": "cervical.hmm:HiddenMarkovModel",
    "mf": "cervical.mf:MatrixFactorisation",
    "gdl": "cervical.gdl:GeometricDeepLearning",
    "logistic": "cervical.logistic:Logistic",
    "forest": "cervical.forest:Forest",
    "boosting": "cervical.boosting:Boosting",
    "history-mnn": "cervical.history_mnn:HistoryMNN",
}
