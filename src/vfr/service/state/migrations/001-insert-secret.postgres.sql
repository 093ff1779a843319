-- gen_random_uuid is the only cryptographic random source that needs no extension. Two give 244 bits.
INSERT INTO service (version, secret)
VALUES (1, encode(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()), 'hex'));
