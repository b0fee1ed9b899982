"""One file an algorithm: its parameters, the command they make, and the layers that come back."""

from .audit import Audit
from .catalogue import Catalogue
from .clear_cache import ClearCache
from .detect import Detect
from .estimate import Estimate
from .evaluate import Evaluate
from .footprints import Footprints
from .identify import Identify
from .import_labels import ImportLabels
from .link import Link
from .models import Models
from .search import Search
from .survey import Survey
from .teach import Teach

ALGORITHMS = (
    Survey,
    Footprints,
    Detect,
    Search,
    Link,
    Identify,
    Catalogue,
    Audit,
    Estimate,
    Teach,
    ImportLabels,
    Evaluate,
    Models,
    ClearCache,
)
