"""CG-CLR on standardised arrays. JAX is imported only once training starts."""

from steadfit.rules._proxy._rules import ProxyRules
from steadfit.rules._proxy._settings import PRESETS, ProxySettings
from steadfit.rules._proxy._train import train_proxy_rules

__all__ = ["PRESETS", "ProxyRules", "ProxySettings", "train_proxy_rules"]
