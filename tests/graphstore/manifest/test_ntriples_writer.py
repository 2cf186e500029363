"""The temporary file of an rdflib graph."""

import multiprocessing

import pytest
import rdflib

from graphstore.manifest.ntriples_writer import save_graph


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_file_outlives_forked_child():
    path = save_graph(rdflib.Graph())
    child = multiprocessing.get_context("fork").Process()  # as for a query of the embedded store
    child.start()
    child.join()
    assert path.exists()
