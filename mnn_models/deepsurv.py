"""DeepSurv: Cox's model with a network in place of the linear predictor. Its ratios cannot vary in time."""

from mnn_models.network_settings import NETWORK_SPACE
from mnn_models.ph import PartialLikelihoodSettings, ProportionalHazardsMNN


class DeepSurv(ProportionalHazardsMNN):
    """PH-MNN with one constant basis function, which is all that its settings allow."""

    settings_type = PartialLikelihoodSettings
    search_space = NETWORK_SPACE
