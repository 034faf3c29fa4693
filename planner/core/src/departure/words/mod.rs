//! What a departure says to people: the `blocker` that its pod waits for, the `end` of that wait, the `notes` on its
//! waivers and odd annotations, and the `refusal`s that callers hear.

pub(crate) mod blocker;
pub(crate) mod end;
pub(crate) mod notes;
pub(crate) mod refusal;
