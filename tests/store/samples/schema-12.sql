BEGIN TRANSACTION;
CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, rule TEXT NOT NULL, subject TEXT NOT NULL, state TEXT NOT NULL,
        since REAL NOT NULL, ended REAL, finding TEXT NOT NULL, progress TEXT NOT NULL
    , client TEXT NOT NULL DEFAULT '');
INSERT INTO "alerts" VALUES(1,'small-batch','server:a','firing',1790000000.0,NULL,'{"rule": "small-batch", "severity": "warning", "subject": "server:a", "title": "a reads prompts in small steps", "evidence": ["It takes 8 tokens at a time, where the default is 512."], "fix": ["Restart with the default batch sizes, -b 2048 -ub 512."], "settings": {"batch": "2048", "ubatch": "512"}, "server": "server:a"}','{"held_for": 2.0, "clear_for": null, "blind_for": 0.0, "witnesses": [["server:a", "config.ubatch"]], "told": ["target"], "repeat": null, "explained_by": null, "runs": [{"pair": ["server:a", null], "setup": null, "windows": {"30f306a2184d": []}}]}','');
CREATE TABLE baselines (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, model TEXT NOT NULL, device TEXT NOT NULL, settings TEXT NOT NULL,
        phase TEXT NOT NULL, depth REAL NOT NULL, rate REAL NOT NULL, build TEXT, driver TEXT
    , flags TEXT NOT NULL DEFAULT '{}', server TEXT);
INSERT INTO "baselines" VALUES(1,1790000000.0,'m','CPU','s','decode',900.0,40.0,'b1',NULL,'{}','server:a');
CREATE TABLE bookmarks (log TEXT PRIMARY KEY, time REAL NOT NULL, position TEXT NOT NULL);
INSERT INTO "bookmarks" VALUES('log',1790000000.0,'{"offset": 10}');
CREATE TABLE charges (
        time REAL NOT NULL, request INTEGER NOT NULL, rule TEXT NOT NULL, subject TEXT NOT NULL, since REAL NOT NULL,
        seconds REAL, is_estimate INTEGER NOT NULL, is_partial INTEGER NOT NULL, gain REAL, gain_of TEXT, client TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (time, request, rule, subject, since)
    ) WITHOUT ROWID;
INSERT INTO "charges" VALUES(1790000000.5,1,'small-batch','server:a',1790000000.0,NULL,0,1,NULL,NULL,'');
CREATE TABLE commands (subject TEXT PRIMARY KEY, time REAL NOT NULL, command TEXT NOT NULL);
CREATE TABLE events (id INTEGER PRIMARY KEY, time REAL NOT NULL, subject TEXT NOT NULL, signals TEXT NOT NULL);
INSERT INTO "events" VALUES(1,1790000002.0,'server:a','{"event.load": 3.5}');
CREATE TABLE lost_speeds (
        server TEXT NOT NULL, model TEXT NOT NULL, speeds TEXT NOT NULL, PRIMARY KEY (server, model)
    ) WITHOUT ROWID;
INSERT INTO "lost_speeds" VALUES('server:a','m','[["decode", 400.0, 40.0, ["b1", null, [["config.flash_attention", "off"]]], 497222]]');
CREATE TABLE outbox (
        id INTEGER PRIMARY KEY, created REAL NOT NULL, target TEXT NOT NULL, message TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, error TEXT, done REAL
    );
INSERT INTO "outbox" VALUES(1,1790000000.0,'target','{"topic": "small-batch server:a", "severity": "warning", "resolved": false, "title": "Small steps", "body": "Fix: Raise -ub.", "hold": 0.0}',0,NULL,NULL);
CREATE TABLE request_figures (
        time REAL NOT NULL, request INTEGER NOT NULL UNIQUE, subject TEXT NOT NULL, model TEXT, variant INTEGER,
        alone INTEGER, server_label TEXT, depth REAL, prompt_tokens REAL, generated_tokens REAL,
        prefill_baseline REAL, decode_baseline REAL, prefill_rate REAL, decode_rate REAL,
        estimated TEXT, at_least TEXT, needs_log INTEGER,
        took REAL NOT NULL, load REAL, queue REAL, cache REAL, prefill REAL, repeated REAL, decode REAL, other REAL, client TEXT,
        PRIMARY KEY (time, request)
    ) WITHOUT ROWID;
INSERT INTO "request_figures" VALUES(1790000000.5,1,'server:a','m',1,NULL,NULL,900.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'duration prompt_tokens cached_tokens prefill_rate prefill_time generated_tokens decode_rate decode_time account.load account.queue account.prefill account.repeated account.decode',0,0.0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE requests (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, subject TEXT NOT NULL, model TEXT, setup TEXT, signals TEXT NOT NULL
    , variant INTEGER REFERENCES variants, judged REAL);
INSERT INTO "requests" VALUES(1,1790000000.5,'server:a','m',NULL,'{"request.depth": 900}',1,1790000002.0);
CREATE TABLE rollups (
        series INTEGER NOT NULL REFERENCES series, time INTEGER NOT NULL,
        low REAL NOT NULL, mean REAL NOT NULL, high REAL NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (series, time)
    ) WITHOUT ROWID;
INSERT INTO "rollups" VALUES(3,1789999200,1.0,1.0,1.0,4.0);
CREATE TABLE samples (
        series INTEGER NOT NULL REFERENCES series, time REAL NOT NULL, value, PRIMARY KEY (series, time)
    ) WITHOUT ROWID;
INSERT INTO "samples" VALUES(1,1790000000.0,8);
INSERT INTO "samples" VALUES(2,1790000000.0,'m');
INSERT INTO "samples" VALUES(3,1790000000.0,1);
INSERT INTO "samples" VALUES(4,1790000000.0,'a');
CREATE TABLE series (
        id INTEGER PRIMARY KEY, subject TEXT NOT NULL, signal TEXT NOT NULL, UNIQUE (subject, signal)
    );
INSERT INTO "series" VALUES(1,'server:a','config.ubatch');
INSERT INTO "series" VALUES(2,'server:a','model.name');
INSERT INTO "series" VALUES(3,'server:a','server.busy');
INSERT INTO "series" VALUES(4,'server:a','server.name');
CREATE TABLE setbacks (model TEXT NOT NULL, settings TEXT NOT NULL, PRIMARY KEY (model, settings)) WITHOUT ROWID;
INSERT INTO "setbacks" VALUES('m','[{"flash_attention": "off"}, {"flash_attention": "on"}]');
CREATE TABLE silences (id INTEGER PRIMARY KEY, rule TEXT NOT NULL, subject TEXT, created REAL NOT NULL, until REAL);
INSERT INTO "silences" VALUES(1,'gpu-power-cap',NULL,1790000000.0,NULL);
CREATE TABLE ticks (time REAL PRIMARY KEY, elapsed REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "ticks" VALUES(1790000000.0,2.0);
INSERT INTO "ticks" VALUES(1790000002.0,2.0);
CREATE TABLE tunings (id INTEGER PRIMARY KEY, time REAL NOT NULL, result TEXT NOT NULL);
CREATE TABLE variants (id INTEGER PRIMARY KEY, build TEXT, driver TEXT, flags TEXT NOT NULL);
INSERT INTO "variants" VALUES(1,'b9222',NULL,'{"config.ubatch": 2.0}');
CREATE INDEX requests_by_time ON requests (time);
CREATE INDEX waiting ON outbox (target, id) WHERE done IS NULL;
CREATE INDEX baselines_by_setup ON baselines (model, device, settings);
CREATE TRIGGER request_deleted AFTER DELETE ON requests BEGIN
        DELETE FROM request_figures WHERE time = old.time AND request = old.id;
    END;
CREATE TRIGGER charged_request_deleted AFTER DELETE ON requests BEGIN
        DELETE FROM charges WHERE time = old.time AND request = old.id;
    END;
CREATE UNIQUE INDEX active_alerts ON alerts (rule, subject, client) WHERE ended IS NULL;
COMMIT;
PRAGMA user_version = 12;
