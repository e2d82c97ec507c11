"""Puts a trained project to work for a retention team."""

from churn.demo.company import EVENT_DATE, ID
from workspace import days_ago


def with_events(project, company):
    project.write(company.events(days_ago(0)), "events.csv")
    project.configure("sources", events="events.csv")
    project.configure("outcomes", id=ID, date=EVENT_DATE)


def listed(project):
    return [
        id for (id,) in project.sql("SELECT customer_id FROM churn_call_list ORDER BY priority")
    ]


def contact(project, *ids):
    for id in ids:
        project.sql("INSERT INTO churn_contacts (customer_id) VALUES (:id)", id=id)


def opt_out(project, id):
    project.sql("INSERT INTO churn_opt_outs (customer_id) VALUES (:id)", id=id)
