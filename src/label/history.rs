//! A label together with the order in which it grew.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Label;

/// The stages through which a label grew, each covering the one before.
///
/// A reader is shown only the first stage that crosses its ceiling: what was read after that
/// may have been chosen by data that the reader may not see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct History {
    stages: Vec<Label>,
    full: Label,
}

impl History {
    /// Joins `label` in, and says whether that added anything.
    pub fn raise(&mut self, label: &Label) -> bool {
        let grows = !self.full.covers(label);
        if grows {
            self.full = self.full.join(label);
            self.stages.push(self.full.clone());
        }
        grows
    }

    /// Raises by each of `other`'s steps in order, and says whether that added anything.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let before = self.stages.len();
        for stage in &other.stages {
            self.raise(stage);
        }
        self.stages.len() > before
    }

    pub fn full(&self) -> &Label {
        &self.full
    }

    /// The public label first and the full label last.
    pub fn stages(&self) -> &[Label] {
        &self.stages
    }

    /// What each stage added.
    fn steps(&self) -> impl Iterator<Item = Label> {
        let later = self.stages.iter().skip(1);
        later
            .zip(&self.stages)
            .map(|(after, before)| after.without(before))
    }
}

impl Default for History {
    fn default() -> Self {
        let full = Label::default();
        Self {
            stages: vec![full.clone()],
            full,
        }
    }
}

impl From<Label> for History {
    fn from(label: Label) -> Self {
        Self::from_iter([label])
    }
}

impl FromIterator<Label> for History {
    fn from_iter<I: IntoIterator<Item = Label>>(steps: I) -> Self {
        let mut history = Self::default();
        for step in steps {
            history.raise(&step);
        }
        history
    }
}

impl Serialize for History {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.steps())
    }
}

impl<'de> Deserialize<'de> for History {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<Label>::deserialize(deserializer).map(Self::from_iter)
    }
}
