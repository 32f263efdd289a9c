def plan_report(plan, config):
    plan.targets["all"] = plan.targets["mood"]
