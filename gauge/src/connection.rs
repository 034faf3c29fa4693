//! Tells a request from the chatter of an idle connection, by sizes and times alone.

use std::time::{Duration, Instant};

use crate::sockets::Counted;

/// No ping, acknowledgement or window update of HTTP/2 is longer, even inside TLS.
const SMALL: u64 = 64;
/// What comes this soon after the pod's own data, and a round trip or two, may only acknowledge that.
const SOON: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Connection {
    counted: Counted,
    pub received: Instant,
    pub sent: Instant,
    /// `None` if the counters cannot tell.
    pub is_unanswered: Option<bool>,
}

impl Connection {
    pub(crate) fn follow(before: Option<&Self>, counted: Counted, now: Instant) -> Self {
        let old = before.map(|it| it.counted).unwrap_or_default();
        // The count of bytes includes a FIN, and that of segments does not.
        let segments = counted.segments_in.wrapping_sub(old.segments_in);
        let got = if segments == 0 { 0 } else { counted.bytes_in.saturating_sub(old.bytes_in) };
        let gave = counted.bytes_out.saturating_sub(old.bytes_out);
        // A ping's answer is as long as the ping.
        if let Some(before) = before.filter(|_| got == gave && got <= SMALL) {
            return Self { counted, ..*before };
        }
        let Counted { since_in, since_out, .. } = counted;
        let is_request_sized = got > SMALL * u64::from(segments);
        let was_unanswered = before.is_some_and(|it| it.is_unanswered == Some(true));
        let is_unanswered = match since_out.checked_sub(since_in) {
            _ if counted.segments_in == 0 => Some(false),
            _ if counted.bytes_out == 0 || (gave == 0 && was_unanswered) => Some(true),
            None => Some(false),
            Some(Duration::ZERO) if !is_request_sized || counted.segments_in <= counted.segments_out => {
                Some(false)
            }
            // The kernel's clock cannot tell a quick answer from a quick next request. But an answer's own ACK comes later,
            // and a client that asks again after each answer sends as many segments as it gets.
            Some(Duration::ZERO) => {
                let keeps_step =
                    was_unanswered && segments == counted.segments_out.wrapping_sub(old.segments_out);
                (keeps_step || counted.since_ack >= since_in).then_some(true)
            }
            Some(gap) => Some(is_request_sized || gap > SOON + 2 * counted.round_trip),
        };
        let ago = |time| now.checked_sub(time).unwrap_or(now);
        Self { counted, received: ago(since_in), sent: ago(since_out), is_unanswered }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the time in milliseconds and the bytes that came in, or, if negative, went out. A reading follows each list.
    fn after(readings: &[&[(u64, i64)]]) -> (bool, u64) {
        let (start, mut counted, mut last) = (Instant::now(), Counted::default(), None);
        let (mut time_in, mut time_out) = (0, 0);
        for steps in readings {
            for &(time, bytes) in *steps {
                let (total, segments, at) = match bytes > 0 {
                    true => (&mut counted.bytes_in, &mut counted.segments_in, &mut time_in),
                    false => (&mut counted.bytes_out, &mut counted.segments_out, &mut time_out),
                };
                (*total, *segments, *at) = (*total + bytes.unsigned_abs(), *segments + 1, time);
            }
            let now = time_in.max(time_out) + 100;
            let since = |time| Duration::from_millis(now - time);
            counted = Counted {
                since_in: since(time_in),
                since_out: since(time_out),
                since_ack: since(time_in),
                ..counted
            };
            last = Some(Connection::follow(last.as_ref(), counted, start + Duration::from_millis(now)));
        }
        last.map(|it| (it.is_unanswered.unwrap(), (it.received - start).as_millis() as u64)).unwrap()
    }

    #[test]
    fn a_request_is_unanswered_until_the_pod_sends() {
        assert_eq!(after(&[&[(0, 30)]]), (true, 0), "on a new connection");
        assert_eq!(after(&[&[(0, 30), (9, -90)]]), (false, 0));
        assert_eq!(after(&[&[(0, 300), (0, -90)]]), (false, 0), "answered within one tick");
        assert_eq!(after(&[&[(0, 30), (9, -90), (500, 30)]]), (true, 500), "on a pooled connection");
        assert_eq!(
            after(&[&[(0, 300)], &[(700, -90), (700, 300)]]),
            (true, 700),
            "straight after the last answer"
        );
        assert_eq!(after(&[&[(0, 300)], &[(600, 17), (600, -17)]]), (true, 0), "a ping is no answer");
    }

    #[test]
    fn a_closed_connection_whose_last_request_and_answer_share_a_tick_is_not_guessed_at() {
        let (now, tick) = (Instant::now(), Duration::from_millis(90));
        // The peer's FIN is the last ACK.
        let after = |requests: u32, answers: u32| Counted {
            bytes_in: (requests * 100).into(),
            bytes_out: (answers * 200).into(),
            segments_in: requests,
            segments_out: answers,
            since_in: tick,
            since_out: tick,
            ..Counted::default()
        };
        let asking = Connection::follow(None, after(1, 0), now);
        assert_eq!(Connection::follow(Some(&asking), after(4, 3), now).is_unanswered, Some(true));
        assert_eq!(Connection::follow(Some(&asking), after(4, 4), now).is_unanswered, Some(false));
        assert_eq!(Connection::follow(None, after(4, 3), now).is_unanswered, None);
    }

    #[test]
    fn the_chatter_of_http2_is_no_request() {
        assert_eq!(
            after(&[&[(0, 300)], &[(600, -90), (601, 30)]]),
            (false, 601),
            "a window update and a ping"
        );
        assert_eq!(
            after(&[&[(0, 300), (9, -90)], &[(5000, -39), (5001, 39)]]),
            (false, 0),
            "the server's ping"
        );
        assert_eq!(
            after(&[&[(0, 300), (9, -90)], &[(5000, 17), (5001, -17)]]),
            (false, 0),
            "the client's ping"
        );
    }
}
