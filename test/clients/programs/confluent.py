"""ADDRESS USER PASSWORD produce TOPIC COMPRESSION VALUE..., or ... consume TOPIC GROUP COUNT."""
import sys

from confluent_kafka import Consumer, KafkaException, Producer

address, user, password, action, topic, *rest = sys.argv[1:]
settings = {
    "bootstrap.servers": address,
    "security.protocol": "SASL_PLAINTEXT",
    "sasl.mechanism": "PLAIN",
    "sasl.username": user,
    "sasl.password": password,
}


def delivered(error, _message):
    if error:
        raise KafkaException(error)


if action == "produce":
    producer = Producer({**settings, "enable.idempotence": True, "compression.type": rest[0]})
    for value in rest[1:]:
        producer.produce(topic, value, on_delivery=delivered)
    producer.flush()
else:
    consumer = Consumer({**settings, "group.id": rest[0], "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    for message in consumer.consume(int(rest[1])):
        delivered(message.error(), message)
        print(message.offset(), message.value().decode())
    consumer.commit(asynchronous=False)
    consumer.close()
