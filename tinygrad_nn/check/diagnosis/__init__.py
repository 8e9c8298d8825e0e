"""Names the mistake in a wrong derivation, for any architecture.

The method is to propose candidates and test them. A candidate is accepted only if it accounts for the user's
numbers on freshly drawn inputs too. The one that accounts for the most wrong gradients is reported.

| the method | |
| --- | --- |
| evidence | the user's gradients and the true ones on several inputs, and the test of a candidate |
| search | the order in which candidates are tried, and the choice among them |
| backward, target | the engine's backward pass with some rules replaced, and the part to search |

| the candidates | |
| --- | --- |
| relations | the true gradient times a factor, transposed, in another order, or with a penalty |
| activations, jacobians | a backward pass with a wrong derivative of an activation |
| terms, structure | a backward pass with a wrong term, or a wrong rule for a product, sum or reshape |

| the repair | |
| --- | --- |
| statements, edits | the statements of the user's source, and the small edits that are tried on each |
| repairs | runs each edit, and proves the one that makes the gradients right |

| the report | |
| --- | --- |
| messages, expressions, factors | the text, and names for values and numbers |
| rules | for `gradcheck`: the op whose rule is wrong |
"""

from ..gradients import Gradients
from ..report import Diagnosis, Report
from .evidence import Evidence
from .messages import describe, mutation
from .search import explanation_of


def diagnose(gradients: Gradients, report: Report) -> Diagnosis:
    """What is wrong with the gradients, given a report in which at least one is wrong.

    It may change `gradients.factor`: where every δ is wrong, only the diagnosis shows their convention.
    """
    if changed := mutation(gradients.case):
        return changed
    if gradients.case.gradients is None:
        where = report.wrong[0]
        text = f"The engine's gradient of {where} disagrees with finite differences."
        return Diagnosis("unknown", text, where)
    is_decided = any(row.ok for row in report.rows if row.is_delta)
    alternatives = [] if is_decided else gradients.factors
    explanations = {}
    for factor in dict.fromkeys([gradients.factor, *alternatives]):
        gradients.factor = factor
        explanations[factor] = found = explanation_of(Evidence(gradients, report))
        if not found.unexplained:
            break
    gradients.factor = min(explanations, key=lambda factor: explanations[factor].unexplained)
    return describe(explanations[gradients.factor], report)
