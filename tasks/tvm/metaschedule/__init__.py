"""The schedules that MetaSchedule's rules give an operator, and the actions that edit them."""
