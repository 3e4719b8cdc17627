"""How `linkgate --help` lists the commands: the main job in its order, then by who uses them."""

SECTIONS = {
    "The main job, from claims to a certified table": {
        "load": "Send a file of claims through the gate.",
        "review": "Decide doubtful links and label samples, also in a browser.",
        "outcomes": "Record which links proved true or false.",
        "reconcile": "Make the published table reflect your labels.",
        "certify": "Say how many published links are false, with a guarantee.",
        "entities": "Write the crosswalk: a row for each entity.",
    },
    "Getting started": {
        "demo": "Watch the gate, or try the review page, on synthetic data.",
        "server": "Run an embedded PostgreSQL, with no root and no Docker.",
        "install": "Install, upgrade or repair the gate in a database.",
        "policy": "Write, check, plan and deploy the policy.",
    },
    "For builders of matchers and agents": {
        "schema": "Print the JSON Schema of a claim.",
        "assess": "Say how far evidence can be trusted.",
        "mcp": "Serve the gate to an AI agent over MCP.",
        "skill": "Install the skill that teaches an agent to claim honestly.",
    },
    "For reviewers": {
        "explain": "Tell why a link stands as it does.",
        "factors": "Show how often each matcher has been right.",
        "calibrate": "Move the factors that have enough new outcomes.",
        "rescore": "Judge stored links again under today's policy and factors.",
        "decisions": "Count a labelled run's decisions by reason.",
    },
    "For auditors": {
        "verify": "Check the lineage, and replay every decision.",
        "report": "Write an HTML report on the published tables.",
        "export": "Write the lineage, the audit or the published links to a file.",
        "seal": "Add committed events to the Merkle tree.",
        "checkpoint": "Sign the tree, so that a later rewrite shows.",
        "prove": "Make and check proofs against checkpoints.",
    },
    "For DBAs, day to day": {
        "status": "Report drift from what was deployed, and lag.",
        "worker": "Calibrate and seal until stopped.",
        "erase": "Remove a record, also from the lineage.",
        "archive": "Move old events to a verified file.",
        "uninstall": "Remove the gate, and keep every row of your tables.",
    },
    "For DBAs, to change a guarded table": {
        "adopt": "Judge the rows that it had before it was guarded.",
        "lint": "Find SQL that would weaken or trip the gate.",
        "rename": "Rename or move it, with its history.",
        "rekey": "Give its records new ids, with their history.",
        "detach": "Allow any DDL on it.",
        "attach": "Put it back under the gate.",
    },
    "For DBAs, with several databases": {
        "takeover": "Make a promoted copy fit to take writes.",
        "shards": "Spread the links over several databases.",
        "federation": "Exchange outcomes with other sites.",
    },
}
