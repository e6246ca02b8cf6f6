from qunyou.features.housekeeping import plugin
from qunyou.features.housekeeping.tidying import tidy

plugin.every(600)(tidy)
