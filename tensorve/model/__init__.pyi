from .diagram import InfluenceDiagram as InfluenceDiagram
from .dynamic import DynamicNetwork as DynamicNetwork
from .examples import EXAMPLES as EXAMPLES, example as example
from .factor import Factor as Factor
from .intervention import do as do
from .logic import (
    all_different as all_different,
    automaton as automaton,
    clause as clause,
    count as count,
    gate as gate,
)
from .networks import BayesianNetwork as BayesianNetwork, MarkovNetwork as MarkovNetwork, Model as Model
from .noisy import noisy_max as noisy_max, noisy_or as noisy_or
from .noisy_table import NoisyMax as NoisyMax
from .table import Table as Table
from .templates import chain as chain, copies as copies, plate as plate, unroll as unroll
