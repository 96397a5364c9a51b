import pytest

import babblekit as bk


def test_memory_based_gives_a_tied_vote_to_the_class_with_the_nearest_neighbour():
    learner = bk.MemoryBased(n_neighbors=4).fit([[3], [1], [2], [4], [9]], ["a", "z", "a", "z", "a"])
    prediction = learner.predict_with_confidence([[0], [2.1]])
    assert prediction.phone.tolist() == ["z", "a"]
    assert prediction.confidence.tolist() == [0.5, 0.5]
    assert learner.predict_proba([[0]]).argmax() == 1


def test_memory_based_prefers_the_earlier_of_two_equally_near_frames():
    assert bk.MemoryBased(n_neighbors=2).fit([[1], [-1]], ["z", "a"]).predict([[0]]).tolist() == ["z"]


def test_kneighbors_refuses_more_neighbours_than_stored_frames():
    learner = bk.MemoryBased().fit([[1], [-1]], ["z", "a"])
    with pytest.raises(bk.BabblekitError, match=r"n_neighbors .* stored frames, 2; got 3"):
        learner.kneighbors([[0]], n_neighbors=3)
