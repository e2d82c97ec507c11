"""What `churn serve` takes from Prefect beyond its public interface.

If one of these fails after an upgrade of Prefect, adapt the module that it names.
"""

import ast
import inspect
from uuid import uuid4

from prefect.client.schemas.objects import FlowRun
from prefect.states import Cancelled

from churn_flows.serving import server, watchdog


def test_prefect_still_makes_its_app_the_way_that_the_server_asks_for_it():
    from prefect.server.api.server import create_app

    [call] = (
        node
        for node in ast.walk(ast.parse(inspect.getsource(server)))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "create_app"
    )
    signature = inspect.signature(create_app)
    given = signature.bind(*call.args, **{each.arg: each.value for each in call.keywords})
    assert given.arguments.keys() == {"ephemeral", "final"}
    assert "FastAPI" in str(signature.return_annotation)


def test_the_watchdog_still_tells_a_reboot_from_a_person_by_prefects_wording():
    from prefect.runner._cancellation_manager import CancellationManager

    def was_cut_short(message):
        return watchdog._was_cut_short(FlowRun(flow_id=uuid4(), state=Cancelled(message=message)))

    on_stopping = inspect.signature(CancellationManager.cancel_all).parameters["state_msg"].default
    assert was_cut_short(on_stopping)
    assert not was_cut_short("Flow run was cancelled successfully.")
