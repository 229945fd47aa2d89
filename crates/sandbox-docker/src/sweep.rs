//! The last layer of clean-up: containers whose owner died before it could start or remove them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum as State};

use crate::{client::Client, error::Fault, owner};

/// No live owner leaves a container unstarted for so long, even allowing for clocks that differ.
const ABANDONED_AFTER: Duration = Duration::from_secs(15 * 60);

pub(crate) async fn sweep(client: &Client) -> Result<usize, Fault> {
    let mut removed = 0;
    for container in client.containers(owner::LABEL).await? {
        if let Some(id) = container.id.as_ref().filter(|_| is_abandoned(&container)) {
            removed += usize::from(client.remove(id).await?);
        }
    }
    Ok(removed)
}

fn is_abandoned(container: &ContainerSummary) -> bool {
    let created = UNIX_EPOCH + Duration::from_secs(container.created.unwrap_or(0).max(0) as u64);
    let is_old = SystemTime::now().duration_since(created).is_ok_and(|age| age > ABANDONED_AFTER);
    // One that runs has its owner's connection, and ends by itself when that drops.
    let is_stopped = matches!(container.state, Some(State::CREATED | State::EXITED | State::DEAD));
    container.labels.as_ref().and_then(owner::is_alive) == Some(false) || (is_stopped && is_old)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn live_owners_are_spared() {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        let abandoned = |changed: Option<&str>, state, age: i64| {
            let mut labels = owner::labels();
            labels
                .extend(changed.map(|name| (format!("atlas.sandbox.{name}"), "2000000000".into())));
            let (labels, state, created) = (Some(labels), Some(state), Some(now - age));
            is_abandoned(&ContainerSummary { labels, state, created, ..Default::default() })
        };
        assert!(!abandoned(None, State::RUNNING, 9999));
        assert!(!abandoned(None, State::CREATED, 1));
        assert!(abandoned(Some("pid"), State::CREATED, 1));
        assert!(abandoned(Some("pid"), State::PAUSED, 1));
        assert!(!abandoned(Some("machine"), State::RUNNING, 9999));
        assert!(!abandoned(Some("machine"), State::CREATED, 1));
        assert!(abandoned(Some("machine"), State::CREATED, 9999));
    }
}
