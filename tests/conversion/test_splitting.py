"""Which photos stay together when some are held out."""

from hypothesis import given
from hypothesis import strategies as st

from fddb360_datasets.pipeline.splitting import _joined
from fddb360_datasets.store.splits import photo_groups

NAMES = st.sampled_from("abcdefgh")


@given(st.lists(st.tuples(NAMES, NAMES)))
def test_linked_groups_are_joined_under_their_least_name(links):
    reached = {name: {name} for link in links for name in link}
    for one, other in links:
        both = reached[one] | reached[other]
        reached |= dict.fromkeys(both, both)
    assert _joined(links) == {name: min(names) for name, names in reached.items()}


def test_numbered_photos_are_a_video_only_if_they_have_one_size():
    photos = ["hall/1", "hall/2", "hall/3", "web/1", "web/2", "web/3"]
    sizes = [(640, 480)] * 3 + [(10, 20), (30, 20), (50, 20)]
    assert photo_groups(photos, sizes, None) == (["hall/*"] * 3 + photos[3:], ["hall/*"])
    assert photo_groups(photos, sizes, "image") == (photos, [])
    assert photo_groups(photos, sizes, "folder") == (["hall"] * 3 + ["web"] * 3, [])
