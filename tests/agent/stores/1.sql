-- A store as schema version 1 wrote it, paused for approval. Never edit it: add a file for each new version.
BEGIN TRANSACTION;
CREATE TABLE toolfleet_answers (
            key TEXT PRIMARY KEY, approved INTEGER, asked DOUBLE PRECISION NOT NULL);
CREATE TABLE toolfleet_conversations (
            key TEXT PRIMARY KEY, agent TEXT NOT NULL, state TEXT NOT NULL, used DOUBLE PRECISION NOT NULL,
            holder TEXT NOT NULL, held_until DOUBLE PRECISION NOT NULL);
INSERT INTO "toolfleet_conversations" VALUES('default/clerk/43106f7a1e6c032a5fb4ccf5aceb4353/kept','default/clerk','{"waiting":[{"callId":"call_32b368439234","server":"shop","tool":"stock","approvals":[{"id":"798cd7d854cdc150f4ed027e","agent":"default/clerk","server":"shop","tool":"stock","arguments":{"item":"A"}}]}],"size":542}',1.79888391463026618959e+09,'',0.0);
CREATE TABLE toolfleet_messages (
            conversation TEXT NOT NULL REFERENCES toolfleet_conversations ON DELETE CASCADE,
            start BIGINT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (conversation, start));
INSERT INTO "toolfleet_messages" VALUES('default/clerk/43106f7a1e6c032a5fb4ccf5aceb4353/kept',0,'{"role":"user","text":"[{\"call\": \"structured\", \"with\": {}}, {\"call\": \"stock\", \"with\": {\"item\": \"A\"}, \"think\": \"Stock.\"}]"}');
INSERT INTO "toolfleet_messages" VALUES('default/clerk/43106f7a1e6c032a5fb4ccf5aceb4353/kept',142,'{"role":"assistant","calls":[{"id":"call_f84bf407c57e","name":"shop__structured","arguments":"{}"}],"author":"openai/scripted"}');
INSERT INTO "toolfleet_messages" VALUES('default/clerk/43106f7a1e6c032a5fb4ccf5aceb4353/kept',269,'{"role":"tool","text":"{\"count\":7}","callId":"call_f84bf407c57e"}');
INSERT INTO "toolfleet_messages" VALUES('default/clerk/43106f7a1e6c032a5fb4ccf5aceb4353/kept',336,'{"role":"assistant","calls":[{"id":"call_32b368439234","name":"shop__stock","arguments":"{\"item\": \"A\"}","native":{"extra_content":{"google":{"thought_signature":"signed"}}}}],"author":"openai/scripted"}');
CREATE TABLE toolfleet_migrations (version INTEGER PRIMARY KEY);
INSERT INTO "toolfleet_migrations" VALUES(1);
CREATE INDEX toolfleet_conversations_by_use ON toolfleet_conversations (agent, used);
COMMIT;
