"""Stands in for the card while a script that was written for one runs.

    card = Card(options={"sanitize": True})
    with hooked(card):
        runpy.run_path("script.py", run_name="__main__")
    for launch in card.launches:
        print(launch.result.kernel, launch.result.cycles)

`hooks.HOOKS` has a row for each front end. When the script imports the row's module, the row's
adapter replaces the function that would launch on a card with one that calls the `Card`.
"""
