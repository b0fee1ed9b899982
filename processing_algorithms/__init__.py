"""One file per algorithm: its parameters, the backend command that they make, and its outputs."""

from .audit import Audit
from .catalogue import Catalogue
from .clear_cache import ClearCache
from .demo import Demo
from .describe import Describe
from .detect import Detect
from .diagnose import Diagnose
from .estimate import Estimate
from .evaluate import Evaluate
from .export import Export
from .footprints import Footprints
from .identify import Identify
from .import_labels import ImportLabels
from .link import Link
from .merge import Merge
from .models import Models
from .report import Report
from .search import Search
from .setup import SetUp
from .survey import Survey
from .teach import Teach
from .train import Train
from .trend import Trend

ALGORITHMS = (
    Survey,
    Footprints,
    Detect,
    Search,
    Link,
    Identify,
    Catalogue,
    Audit,
    Merge,
    Estimate,
    Trend,
    Describe,
    Report,
    Export,
    Teach,
    Train,
    ImportLabels,
    Evaluate,
    SetUp,
    Demo,
    Diagnose,
    Models,
    ClearCache,
)
