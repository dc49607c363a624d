"""Time on the AICore: in-order pipes behind a scalar unit, and what each op costs."""
