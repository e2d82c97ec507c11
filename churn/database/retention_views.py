"""The views of today's call list, of segments, and of what each campaign achieved."""

from collections.abc import Mapping

# Contacts and opt-outs are looked up when asked, so that they take effect at once. CROSS JOIN
# makes SQLite start from the short list; the subqueries make PostgreSQL probe the indexes.
CALL_LIST = """
    SELECT c.priority, c.customer_id, s.churn_probability,
        s.churn_probability * s.customer_value AS value_at_risk, s.customer_value,
        {band} AS risk_band,
        (SELECT reason FROM _churn_reasons WHERE run_id = r.run_id AND code = s.reason_1) reason_1,
        (SELECT reason FROM _churn_reasons WHERE run_id = r.run_id AND code = s.reason_2) reason_2,
        (SELECT reason FROM _churn_reasons WHERE run_id = r.run_id AND code = s.reason_3) reason_3,
        r.as_of_date, r.model_version, r.run_id {carried}
    FROM _churn_live_run r
    CROSS JOIN _churn_call_lists l
    CROSS JOIN _churn_selections c
    CROSS JOIN {listed_row} s
    WHERE l.run_id = r.run_id AND c.run_id = r.run_id AND s.customer_id = c.customer_id
        AND c.priority IS NOT NULL AND NOT (SELECT {is_stale} FROM _churn_project p)
        AND (SELECT count(*) FROM churn_opt_outs o WHERE o.customer_id = c.customer_id) = 0
        AND (SELECT count(*) FROM churn_contacts k
            WHERE k.customer_id = c.customer_id AND k.contacted_at >= l.cool_down_from) = 0
"""

CAMPAIGN_EFFECT = """
    SELECT c.campaign_id, c.name AS campaign, c.status, c.verdict_on, c.started_on,
        c.enrolled_through, c.ended_on, c.control_share, c.horizon_days,
        coalesce(c.treated_customers, e.treated, 0) AS treated_customers,
        coalesce(c.control_customers, e.controls, 0) AS control_customers,
        coalesce(e.treated_contacted, 0) AS treated_contacted,
        coalesce(e.control_contacted, 0) AS control_contacted,
        c.treated_churn_rate, c.control_churn_rate,
        c.difference, c.difference_low, c.difference_high,
        c.difference * c.treated_customers AS customers_saved,
        c.difference_low * c.treated_customers AS customers_saved_low,
        c.difference_high * c.treated_customers AS customers_saved_high,
        c.value_saved, c.value_saved_low, c.value_saved_high
    FROM _churn_campaigns c
    LEFT JOIN (
        SELECT e.campaign_id,
            count(*) FILTER (WHERE NOT e.is_control) AS treated,
            count(*) FILTER (WHERE e.is_control) AS controls,
            count(*) FILTER (WHERE NOT e.is_control AND k.latest >= e.enrolled_on)
                AS treated_contacted,
            count(*) FILTER (WHERE e.is_control AND k.latest >= e.enrolled_on) AS control_contacted
        FROM _churn_enrolments e
        JOIN _churn_campaigns c ON c.campaign_id = e.campaign_id
        LEFT JOIN (
            SELECT customer_id, max(contacted_at) AS latest FROM churn_contacts GROUP BY customer_id
        ) k ON k.customer_id = e.customer_id
        WHERE c.difference IS NULL OR e.enrolled_on <= c.enrolled_through
        GROUP BY e.campaign_id
    ) e ON e.campaign_id = c.campaign_id
"""

_SEGMENTS = """
    SELECT CAST('{name}' AS text) AS segment_by, {expression} AS segment, count(*) AS customers,
        sum(s.churn_probability) AS expected_leavers,
        sum(s.churn_probability * s.customer_value) AS value_at_risk
    FROM _churn_live_run r CROSS JOIN _churn_live_rows s
    WHERE EXISTS (SELECT 1 FROM _churn_live_rows s WHERE {expression} IS NOT NULL)
    GROUP BY 2
"""


def segments(expressions: Mapping[str, str]) -> str:
    """Take each way to group the score `s` of the run `r`, under its name."""
    return " UNION ALL ".join(
        _SEGMENTS.format(name=name.replace("'", "''"), expression=expression)
        for name, expression in expressions.items()
    )
