INSERT INTO service (version, secret) VALUES (1, lower(hex(randomblob(32))));
