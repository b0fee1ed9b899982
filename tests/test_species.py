import pytest

from skyfauna.errors import UserError
from skyfauna.species import look_up, species_to_find


@pytest.mark.parametrize(
    ("typed", "known_as"),
    [
        ("Harbour Seals", "harbor seal"),
        ("an aerial photo of a harbor seal", "harbor seal"),
        ("Steller sea lion", "sea lion"),
        ("ribbon seal", "seal"),
        ("geese", "goose"),
        ("sheep near a horse", "sheep"),
    ],
)
def test_a_name_is_found_as_people_write_it(typed, known_as):
    assert look_up(typed).label == typed
    assert look_up(typed).length_m == look_up(known_as).length_m


def test_an_elephant_seal_is_not_an_elephant():
    assert look_up("elephant seal").length_m < look_up("elephant").length_m


def test_a_comma_separates_species_only_when_each_part_is_one():
    labels = [one.label for one in species_to_find(["zebra, wildebeest", "seal, adult", "zebra"])]
    assert labels == ["zebra", "wildebeest", "seal, adult"]


def test_the_users_lengths_replace_the_table():
    species = species_to_find(["zebra", "quagga"], [2.5, 1.9])
    assert [one.length_m for one in species] == pytest.approx([2.5, 1.9])
    with pytest.raises(UserError, match="one for each of the 3"):
        species_to_find(["a", "b", "c"], [1, 2])
