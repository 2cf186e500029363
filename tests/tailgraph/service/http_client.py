"""The HTTP client of the service's tests, and readers of its responses."""

import httpx
from prometheus_client.parser import text_string_to_metric_families

TIMEOUT_SECONDS = 120  # only ends a test that hangs


def make_client(base_url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # Without `verify=False`, each client loads the CA certificates, although the service has no TLS.
    return httpx.Client(base_url=base_url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False, verify=False)


def get_item_ids(response):
    assert response.status_code == 200, response.text
    return [item["item_id"] for item in response.json()["items"]]


def fetch_samples(client, metric_name, *label_names):
    """Return the values of the metric `metric_name`, by the values of its labels `label_names`."""
    return {
        tuple(sample.labels[name] for name in label_names): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
        for sample in family.samples
        if sample.name == metric_name
    }
