use crossbeam_channel::{Sender, bounded, unbounded};

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn until(expires_at: i64, value: &str) -> Result<Token, Cause> {
    Ok(Token { expires_at, ..Token::new(value, MINUTE) })
}

type Answers = Sender<Result<Token, Cause>>;

/// A source whose callback takes its answers from the queue, and panics if there is none.
fn scripted() -> (impl Fn(i64) -> Result<String, String>, Answers) {
    let (answers, queue) = unbounded();
    let source = TokenSource::new(move || queue.try_recv().unwrap());
    (move |now| source.token_by(|| now).map(|token| token.value), answers)
}

#[test]
fn a_token_is_renewed_halfway_and_serves_while_renewal_fails() {
    let (token_at, answers) = scripted();
    let down = || Err("down".into());
    for answer in [until(10_000, "first\r\n"), down(), down(), down(), until(99_000, "second")] {
        answers.send(answer).unwrap();
    }
    for (now, expected, answers_left) in [
        (0, Ok("first"), 4),
        (4999, Ok("first"), 4),
        (5000, Ok("first"), 3),
        (6000, Ok("first"), 2),
        (7999, Ok("first"), 2),
        (10_000, Err("down"), 1),
        (13_999, Err("down"), 1),
        (14_000, Ok("second"), 0),
    ] {
        assert_eq!(token_at(now), expected.map(String::from).map_err(String::from), "at {now}");
        assert_eq!(answers.len(), answers_left, "at {now}");
    }
}

#[test]
fn an_unusable_token_or_a_panic_is_an_error_that_shows_no_token() {
    for (token, why) in [
        (Token::new("hunter2 x", MINUTE), "holds a space"),
        (Token::new("hunter2\0", MINUTE), "not ASCII"),
        (Token::new(" ", MINUTE), "empty"),
        (Token::new("hunter2", Duration::ZERO), "expired"),
        (Token::new("hunter2", MINUTE).extension("pool-id", "hunter2"), "extension"),
    ] {
        assert!(!format!("{token:?}").contains("hunter2"));
        let error = TokenSource::new(move || Ok(token.clone())).token().unwrap_err();
        assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
    }
    assert_eq!(scripted().0(0), Err("the token callback panicked".into()));
    assert!(TokenSource::new(|| Ok(Token::new("lasting", Duration::MAX))).token().is_ok());
}

#[test]
fn nobody_waits_for_a_slow_renewal_while_the_old_token_is_good() {
    let ((asks, asked), (answers, queue)) = (unbounded(), bounded(1));
    let source = TokenSource::new(move || {
        asks.send(())?;
        queue.recv()?
    });
    answers.send(until(10_000, "old")).unwrap();
    source.token_by(|| 0).unwrap();
    std::thread::scope(|scope| {
        let renewing = scope.spawn(|| source.token_by(|| 6000));
        assert_eq!(asked.iter().take(2).count(), 2);
        assert_eq!(source.token_by(|| 6000).unwrap().expose(), "old");
        answers.send(until(20_000, "new")).unwrap();
        assert_eq!(renewing.join().unwrap().unwrap().expose(), "new");
    });
}
