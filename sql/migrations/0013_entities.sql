-- True where something of the user's had the name <table>_entities, so that the gate made no view.
ALTER TABLE linkgate.guarded_tables ADD COLUMN entities_name_taken boolean NOT NULL DEFAULT false;
