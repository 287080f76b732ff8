from . import planning as planning
from .algebra.semirings import Semiring as Semiring
from .backends import backend_for as backend_for, limits_for as limits_for, runs_on_host as runs_on_host
from .cache import cached as cached, clear_cache as clear_cache
from .compiled import Compiled as Compiled
from .einsums.contraction import Contraction as Contraction
from .einsums.function import einsum as einsum
from .errors import (
    DeviceError as DeviceError,
    Error as Error,
    ExpressionError as ExpressionError,
    OptionError as OptionError,
    PathError as PathError,
    TooLargeError as TooLargeError,
)
from .expression import Expression as Expression
from .interrupts import uninterrupted as uninterrupted
from .jax.internals import refuse_after_fork as refuse_after_fork
from .limits import (
    Limits as Limits,
    check_budget as check_budget,
    usable_memory as usable_memory,
    whole_number as whole_number,
)
from .planning import PathSearch as PathSearch
from .program.network import Operands as Operands, Part as Part, Source as Source
from .progress import Progress as Progress
from .relations import Relation as Relation
from .relaxation.annealing import annealed as annealed
from .relaxation.buckets import Bucket as Bucket, mini_buckets as mini_buckets
from .relaxation.messages import Relaxation as Relaxation
from .relaxation.splitting import split_tree as split_tree
from .runtime.backend import (
    Backend as Backend,
    generator as generator,
    is_foreign as is_foreign,
    is_jax as is_jax,
    is_readable as is_readable,
    is_traced as is_traced,
)
from .runtime.calls import Result as Result
from .runtime.engine import refuse_if_too_large as refuse_if_too_large
from .runtime.host import load_kernels as load_kernels
from .text import readable_bytes as readable_bytes, readable_count as readable_count
from .torch.backend import TorchBackend as TorchBackend
