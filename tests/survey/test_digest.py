import hashlib

import pandas as pd
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st

from skyfauna.layers import schema
from skyfauna.survey.survey import Survey


@given(st.lists(st.tuples(st.floats(), st.text('a,"\n nan', max_size=4)), max_size=5))
def test_the_digest_is_of_the_csv_that_earlier_versions_hashed(boxes):
    rows = GeoDataFrame(boxes, columns=["x0", "label"], geometry=[None] * len(boxes))
    rows = schema.conform(rows.assign(image="a.jpg"), schema.DETECTIONS)
    table = pd.DataFrame(rows[["id", "label", "status", *schema.BOX]]).join(rows.bounds)
    others = pd.DataFrame(columns=["a", "b", "status"]), pd.DataFrame(columns=["occasion"])
    tables = table, *others, pd.DataFrame()
    text = "".join(one.to_csv(index=False, float_format="%.12g") for one in tables)
    assert Survey(rows).digest() == hashlib.sha256(text.encode()).hexdigest()
