"""URL KEY. Uses the package `topicmux`, which openapi-python-client has generated beside this file."""
import sys
from io import BytesIO

from topicmux import AuthenticatedClient
from topicmux.api.groups import groups_ack, groups_pull, groups_put
from topicmux.api.messages import messages_export, messages_publish, messages_read
from topicmux.models import GroupsPullBody, GroupsPutBody, Settlement
from topicmux.types import File

url, key = sys.argv[1:]
acme = {"client": AuthenticatedClient(url, key, headers={"Accept": "text/plain"}), "topicmux_tenant": "acme"}

print("published", messages_publish.sync("orders.1", body=File(BytesIO(b"paid")), **acme).offset)
print("read", messages_read.sync("orders.1", from_="earliest", **acme).messages[0].data_base_64)

groups_put.sync("billing", body=GroupsPutBody(topics=["orders.*"]), **acme)
[job] = groups_pull.sync("billing", body=GroupsPullBody(wait="30s"), **acme).messages
print("pulled", job.topic, job.attempt)
print("failed", groups_ack.sync("billing", body=Settlement(deliveries=[job.delivery]), **acme).failed)

print("refused", groups_pull.sync("nobody", body=GroupsPullBody(), **acme).error.code)
print("exported", messages_export.sync(topics="**", **acme).count("cGFpZA=="))
