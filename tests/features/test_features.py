import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import bayesda

THEMES = (("bank", "market", "price", "trade"), ("river", "valley", "coast", "terrain"))
pytestmark = pytest.mark.filterwarnings("ignore:builtin type .* has no __module__")  # tomotopy


def test_documents_become_topics(tmp_path):
    pytest.importorskip("tomotopy")
    rng = np.random.default_rng(0)
    documents = {f"d{k}": " ".join(rng.choice(THEMES[k % 2], 20)) for k in range(40)}
    topics = bayesda.TextTopics(2, sweeps=50, empty="skip")
    with pytest.warns(bayesda.BayesdaWarning, match="'gone'|'blank'") as caught:
        table = topics.fit_transform(documents | {"gone": tmp_path / "gone.txt", "blank": "the"})
    assert len(caught) == 2
    assert list(table.index) == list(documents)
    assert_array_equal(table.sum(axis=1), 20)
    assert table.equals(bayesda.TextTopics(2, sweeps=50).fit_transform(documents))
    new = pickle.loads(pickle.dumps(topics)).transform(["Bank PRICE unheard", "a river coast"])
    assert list(new.idxmax(axis=1)) == list(table[:2].idxmax(axis=1))
    assert new.idxmax(axis=1).is_unique
    assert_array_equal(new.sum(axis=1), 2)


@pytest.mark.parametrize("topics", [None, 2])
def test_images_become_words_or_topics(tmp_path, topics):
    cv2, _ = pytest.importorskip("cv2"), pytest.importorskip("tomotopy")
    rng = np.random.default_rng(0)
    images = [
        cv2.resize(rng.integers(256, size=(16, 16), dtype=np.uint8), (96, 96)) for _ in range(6)
    ]
    paths = [tmp_path / f"{k}.png" for k in range(7)]
    for path, image in zip(paths, images, strict=False):
        cv2.imwrite(str(path), image)
    paths[-1].write_text("not a picture")
    words = bayesda.VisualWords(8, topics=topics, sweeps=20, empty="skip")
    with pytest.warns(bayesda.BayesdaWarning, match=r"6\.png"):
        table = words.fit_transform(paths)
    keypoints = [len(cv2.SIFT_create().detect(image)) for image in images]
    assert table.shape == (6, topics or 8)
    assert_array_equal(table.sum(axis=1), keypoints)
    assert_array_equal(words.transform(images), table)


def test_an_empty_document_keeps_its_row_in_a_pipeline():
    pytest.importorskip("tomotopy")
    rng = np.random.default_rng(0)
    documents = [" ".join(rng.choice(THEMES[k % 2], 20)) for k in range(40)]
    documents[2], labels = "", np.arange(40) % 2
    pipeline = make_pipeline(bayesda.TextTopics(2, sweeps=50), KNeighborsClassifier(3))
    with pytest.warns(bayesda.BayesdaWarning, match="no word from the vocabulary in '2'"):
        predicted = pipeline.fit(documents, labels).predict(documents)
    assert_array_equal(np.delete(predicted, 2), np.delete(labels, 2))
    with pytest.raises(ValueError, match="'1' could not be read: it is NoneType"):
        pipeline[0].set_params(empty="error").transform(["bank", None])


def test_an_image_that_opencv_refuses_gets_no_row():
    cv2, rng = pytest.importorskip("cv2"), np.random.default_rng(0)
    good = cv2.resize(rng.integers(256, size=(16, 16), dtype=np.uint8), (96, 96))
    images = [good, np.zeros((0, 5, 3), np.uint8), good, np.zeros((50, 50), np.uint8)]
    with pytest.raises(ValueError, match="'1' could not be read: OpenCV"):
        bayesda.VisualWords(4).fit_transform(images)
    with pytest.warns(bayesda.BayesdaWarning, match="keypoint in '2'"):
        table = bayesda.VisualWords(4).fit_transform([good, *images[2:]]).to_numpy()
    assert_array_equal(table, [table[0], table[0], [1] * 4])


def test_a_fitted_document_gets_its_fitted_row():
    pytest.importorskip("tomotopy")
    rng = np.random.default_rng(0)
    documents = [" ".join(rng.choice(np.ravel(THEMES), 30)) for _ in range(40)]
    topics = bayesda.TextTopics(4, sweeps=20)
    table = topics.fit_transform([*documents, documents[0].upper()]).to_numpy()
    assert_array_equal(table[-1], table[0])
    assert_array_equal(topics.transform(documents[::-1]), table[39::-1])
