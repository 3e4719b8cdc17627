"""The tree against Certificate Transparency's published test values, and against pymerkle."""

import random

import pytest
from pymerkle import InmemoryTree

from linkgate.plpython.rules.lineage import merkle

CT_ENTRIES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
CT_ENTRIES.append("606162636465666768696a6b6c6d6e6f")
CT_LEAVES = [merkle.leaf_hash(bytes.fromhex(entry)) for entry in CT_ENTRIES]
CT_ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]


def subtrees_of(leaves):
    return lambda level, at: merkle.root_of(b"".join(leaves[at << level : at + 1 << level]))


def root(leaves):
    return merkle.root_of(b"".join(leaves))


def numbered(count):
    return [merkle.leaf_hash(b"%d" % number) for number in range(count)]


def damaged(proof):
    for at in range(len(proof)):
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]
        yield proof[:at] + proof[at + 1 :]
    yield [*proof, bytes(32)]


def test_published_roots():
    assert [root(CT_LEAVES[:size]).hex() for size in range(9)] == CT_ROOTS


def test_published_proofs():
    subtrees = subtrees_of(CT_LEAVES)
    assert [each.hex() for each in merkle.inclusion_proof(0, 8, subtrees)] == [
        "96a296d224f285c67bee93c30f8a309157f0daa35dc5b87e410b78630a09cfc7",
        "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e",
        "6b47aaf29ee3c2af9af889bc1fb9254dabd31177f16232dd6aab035ca39bf6e4",
    ]
    assert [each.hex() for each in merkle.inclusion_proof(5, 8, subtrees)] == [
        "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b",
        "ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0",
        "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    ]
    assert [each.hex() for each in merkle.consistency_proof(3, 8, subtrees)] == [
        "0298d122906dcfc10892cb53a73992fc5b9f493ea4c9badb27b791b4127a7fe7",
        "07506a85fd9dd2f120eb694f86011e5bb4662e5c415a62917033d4a9624487e7",
        "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
        "6b47aaf29ee3c2af9af889bc1fb9254dabd31177f16232dd6aab035ca39bf6e4",
    ]


def test_the_shapes_of_the_example_in_rfc_6962():
    a, b, c, d, e, f, j = leaves = numbered(7)
    g, i = root([a, b]), root([e, f])
    k, last = root([a, b, c, d]), root([e, f, j])
    subtrees = subtrees_of(leaves)
    assert merkle.consistency_proof(3, 7, subtrees) == [c, d, g, last]
    assert merkle.consistency_proof(4, 7, subtrees) == [last]
    assert merkle.consistency_proof(6, 7, subtrees) == [i, j, k]


def test_roots_and_paths_equal_those_of_an_independent_library():
    chance = random.Random(6962)
    theirs, ours, leaves = InmemoryTree(algorithm="sha256"), merkle.Frontier(), []
    for _ in range(25):
        entries = [chance.randbytes(9) for _ in range(chance.randrange(1, 90))]
        for entry in entries:
            theirs.append_entry(entry)
        leaves += map(merkle.leaf_hash, entries)
        ours.extend(b"".join(leaves[ours.size :]))
        assert ours.root() == theirs.get_root()
        ours = merkle.Frontier.of(ours.size, subtrees_of(leaves))

        index = chance.randrange(ours.size)
        path = theirs.prove_inclusion(index + 1).path
        path.remove(leaves[index])  # pymerkle counts from 1, and lists the leaf itself
        assert merkle.inclusion_proof(index, ours.size, subtrees_of(leaves)) == path


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 9, 21])
def test_an_inclusion_proof_holds_for_its_own_leaf_and_place_alone(size):
    leaves = numbered(size)
    top = root(leaves)
    for index, leaf in enumerate(leaves):
        proof = merkle.inclusion_proof(index, size, subtrees_of(leaves))
        places = range(-1, size + 2)
        assert [at for at in places if merkle.proves_inclusion(leaf, at, size, top, proof)] == [
            index
        ]
        assert not merkle.proves_inclusion(bytes(32), index, size, top, proof)
        assert not any(merkle.proves_inclusion(leaf, index, size, top, p) for p in damaged(proof))


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 9, 21])
def test_a_consistency_proof_holds_for_its_own_roots_alone(size):
    leaves = numbered(size)
    new = root(leaves)
    for old_size in range(size + 1):
        old = root(leaves[:old_size])
        proof = merkle.consistency_proof(old_size, size, subtrees_of(leaves))
        assert merkle.proves_consistency(old_size, old, size, new, proof)
        assert not merkle.proves_consistency(old_size, bytes(32), size, new, proof)
        assert not old_size or not merkle.proves_consistency(old_size, old, size, bytes(32), proof)
        assert not any(
            merkle.proves_consistency(old_size, old, size, new, p) for p in damaged(proof)
        )
    assert not merkle.proves_consistency(size + 1, new, size, new, [])
