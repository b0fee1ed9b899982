import pytest

from skyfauna.errors import UserError
from skyfauna.species import description_of, is_animal, look_up, species_to_find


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


@pytest.mark.parametrize("typed", ["prairie dog", "sea cow", "flying fox", "black swan", "quokka"])
def test_a_species_that_is_not_listed_borrows_no_description_or_length(typed):
    assert description_of(typed) == ""
    assert not look_up(typed).has_own_length
    assert is_animal(typed)


@pytest.mark.parametrize("typed", ["Harbour Seals", "an aerial photo of adult geese on ice"])
def test_a_listed_species_has_its_own(typed):
    assert description_of(typed)
    assert look_up(typed).has_own_length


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
