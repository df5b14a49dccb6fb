//! The verdict on each sink, with the rules that decided, as the audit log keeps it.

use serde::{Deserialize, Serialize};

use super::facts::Charge;
use super::flow::Flow;
use crate::label::Label;
use crate::policy::Sink;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    Released,
    /// From the crossing on. What came before it was released.
    Withheld,
    /// Released only because the mode does not enforce.
    WouldWithhold,
    /// A few bits were released under a `[[release]]` rule.
    OnBudget,
    /// A pattern's result was released with its text sealed.
    Sealed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub sink: Sink,
    pub decision: Decision,
    /// The label that was judged: the first that did not fit, or else the final one.
    pub label: Label,
    /// What the ceiling did not admit of it.
    pub excess: Label,
    pub rules: Vec<String>,
    /// The stage of the label's history at which it crossed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crossing: Option<usize>,
}

impl Flow {
    pub fn verdict(&self, sink: Sink) -> Verdict {
        let crossing = self.crossing(sink);
        let label = crossing.map_or(self.history().full(), |stage| self.label_at(stage));
        let judgement = self.policy.judge(sink, label);
        let decision = match (crossing, self.policy.mode.enforces()) {
            (None, _) => Decision::Released,
            (Some(_), true) => Decision::Withheld,
            (Some(_), false) => Decision::WouldWithhold,
        };
        Verdict {
            sink,
            decision,
            label: label.clone(),
            excess: judgement.excess,
            rules: judgement.rules,
            crossing,
        }
    }

    /// Every sink's verdict. `charge` paid for a few bits of the sink beside it.
    pub fn verdicts(&self, charge: Option<(Sink, &Charge)>) -> Vec<Verdict> {
        let verdict = |sink| {
            let mut verdict = self.verdict(sink);
            if let Some((_, charge)) = charge.filter(|&(paid, _)| paid == sink) {
                verdict.decision = Decision::OnBudget;
                verdict.rules.push(charge.rule.clone());
            }
            verdict
        };
        Sink::ALL.map(verdict).into()
    }
}
