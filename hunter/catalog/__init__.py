"""Accelerators, machine shapes, places and dated prices. The facts are in `data/`, read on first use.

Prices are in USD per machine-hour as of PRICES_DATE, and None is unknown. Tables that are returned are
shared: do not change them.
"""

from hunter.catalog.accelerators import (
    ANY,
    Gpu,
    Tpu,
    accelerator_name,
    find_gpu,
    find_tpu,
    gpu_of,
    gpus,
    is_retired_image,
    tpus,
)
from hunter.catalog.hosts import (
    Shape,
    find_shape,
    n1_limits,
    n1_size,
    n1_types,
    not_reservable,
    plain_types,
    shape_for,
    shapes,
)
from hunter.catalog.places import (
    Region,
    canonical_place,
    find_place,
    in_places,
    place_matches,
    region_of,
    regions,
    unknown_place,
    zones_offering,
)
from hunter.catalog.prices import (
    ESTIMATES,
    PRICES_DATE,
    disk_price,
    price,
    price_item,
    price_source,
    tpu_price,
)
