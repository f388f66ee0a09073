POLICY = {
    "version": 1,
    "root": "triage",
    "tools": {
        "read_doc": "fs.read",
        "refund": {"scope": "pay.refund", "context": {"spend": {"arg": "amount"}}},
    },
    "agents": {
        "triage": {
            "hands_down": ["fs.read", "pay.refund"],
            "delegates": ["support", "finance"],
            "budgets": {"spend": 100},
            "ttl": "1h",
        },
        "support": {"scopes": ["fs.read"], "delegates": ["finance"]},
        "finance": {"scopes": {"pay.refund": {"ask_unless": {"amount": {"max": 100}}}}},
    },
}
