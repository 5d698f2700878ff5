//! All that the sidecar ever changes on a wire, once its pod is closed: it asks the client to leave, refuses the streams
//! that come too late, and ends the writes that will not end by themselves.
//!
//! Both ends must stay in step, though each misses some of the other's frames. So the sender of withheld DATA gets its
//! window back, and no header block passes that relies on one which was withheld.

use tokio::time::Instant;

use super::connection::{Connection, Cut, End, Gatekeeper};
use super::frames::{self, Content, Frame};
use super::hpack::{self, Unreadable};
use crate::proxy::http2::tunnel::Step;
use crate::proxy::respond::Refusal;

const OWN_PING: [u8; 8] = *b"drainwel";
// Error codes.
const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;

pub(super) struct Leaving {
    stage: Stage,
    /// The lowest last stream that any GOAWAY has told the client. A later one may not raise it.
    pub last_stream: u32,
    awaits_ping: bool,
    is_overdue: bool,
    /// The streams that are over and that the sidecar ended, in one direction or both. An end may not know that yet.
    pub ended_by_us: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Staying,
    /// The first GOAWAY is out, and the streams that cross it are still served.
    Asked,
    /// The second has named the last stream, and the application is given no later one.
    Final,
}

impl Default for Leaving {
    fn default() -> Self {
        let (stage, last_stream) = (Stage::Staying, frames::MAX_STREAM);
        Self { stage, last_stream, awaits_ping: false, is_overdue: false, ended_by_us: Vec::new() }
    }
}

impl Leaving {
    pub fn last_stream_is_fixed(&self) -> bool {
        self.stage == Stage::Final
    }

    /// Returns the last stream that a GOAWAY may name.
    pub fn lower_last_stream(&mut self, last_stream: u32) -> u32 {
        if self.stage == Stage::Staying {
            // These are the application's own words, whether or not they keep the rule.
            self.last_stream = last_stream;
        }
        self.last_stream = self.last_stream.min(last_stream);
        self.last_stream
    }
}

impl<P> Connection<P> {
    /// Whether every frame so far has passed as it came.
    pub fn is_untouched(&self) -> bool {
        self.leaving.stage == Stage::Staying
            && self.leaving.ended_by_us.is_empty()
            && self.streams.iter().all(|stream| stream.silenced == [false; 2])
    }

    pub fn takes_no_more_streams(&self) -> bool {
        self.leaving.last_stream_is_fixed()
    }

    /// Sends a GOAWAY that refuses nothing, and a ping. Its answer comes after every stream that has crossed the GOAWAY.
    pub fn ask_to_leave(&mut self) {
        if self.leaving.stage == Stage::Staying {
            self.leaving.awaits_ping = true;
            self.go_away(Stage::Asked, frames::MAX_STREAM);
            frames::write(frames::PING, 0, 0, &OWN_PING, self.frames_for_client());
        }
    }

    pub fn take_no_more_streams(&mut self) {
        if self.leaving.stage != Stage::Final {
            self.go_away(Stage::Final, self.last_admitted);
        }
    }

    /// While this is set, the writes are cut as soon as the client is between two frames.
    pub fn set_overdue(&mut self, is_overdue: bool) {
        self.leaving.is_overdue = is_overdue;
    }

    /// When [`Connection::move_tunnels`] has something to do, if every client must have been half-closed by `limit`.
    pub fn tunnels_due_at(&self, limit: Instant) -> Option<Instant> {
        (0..self.streams.len()).filter_map(|at| self.tunnel_due_at(at, limit)).min()
    }

    /// Returns how many clients it has begun to move.
    pub fn move_tunnels(&mut self, limit: Instant, now: Instant) -> usize {
        let mut moved = 0;
        for at in (0..self.streams.len()).rev() {
            if self.tunnel_due_at(at, limit).is_none_or(|due| due > now) {
                continue;
            }
            let stream = &mut self.streams[at];
            let end = match stream.tunnel.as_mut().map(|tunnel| tunnel.step(now)) {
                Some(Step::HalfClose) => End::Application,
                Some(Step::End) | None => {
                    stream.tunnel = None;
                    End::Client
                }
            };
            moved += usize::from(end == End::Application);
            if !stream.ended[end as usize] {
                stream.silenced[end as usize] = true;
                // Only the application's own end shows that it is done with the write.
                stream.ended[end as usize] = end == End::Client;
                frames::write(
                    frames::DATA,
                    frames::END_STREAM,
                    stream.id,
                    &[],
                    &mut self.directions[end as usize].added,
                );
            }
            if stream.ended == [true; 2] {
                self.remove(at);
            }
        }
        moved
    }

    fn tunnel_due_at(&self, at: usize, limit: Instant) -> Option<Instant> {
        let stream = &self.streams[at];
        let can_step_in = stream.status.is_some() && self.directions[End::Client as usize].reader.is_between_frames();
        Some(stream.tunnel.as_ref().filter(|_| can_step_in)?.due_at(limit))
    }

    /// Keeps a new stream from the application. The client may repeat it elsewhere, since nobody has looked at it.
    pub(super) fn refuse(&mut self, id: u32, is_write: bool, gate: &impl Gatekeeper<Permit = P>) {
        if is_write {
            gate.count_refusal();
        }
        // The application's header table is now behind, so it could not read any later request.
        self.take_no_more_streams();
        reset(id, REFUSED_STREAM, self.frames_for_client());
    }

    /// Whether a frame is passed on.
    pub(super) fn lets_pass(
        &mut self,
        from: End,
        frame: &Frame,
        gate: &impl Gatekeeper<Permit = P>,
    ) -> Result<bool, Unreadable> {
        if from == End::Client && self.leaving.awaits_ping && matches!(frame.content, Content::PingAck(OWN_PING)) {
            self.leaving.awaits_ping = false;
            self.take_no_more_streams();
            return Ok(false);
        }
        let passes = !self.is_withheld(from, frame);
        match frame.content {
            Content::Headers { ref head, .. } => {
                let is_out_of_step = &mut self.directions[from as usize].is_out_of_step;
                if passes && head.table.reads && *is_out_of_step {
                    return Err(Unreadable);
                }
                *is_out_of_step |= !passes && head.table.changes;
            }
            Content::Data { length: length @ 1.., .. } if !passes => self.discard(from, frame.stream, length, gate),
            _ => {}
        }
        Ok(passes)
    }

    pub(super) fn cut_if_overdue(&mut self, gate: &impl Gatekeeper<Permit = P>) {
        if self.leaving.is_overdue {
            while let Some(at) = self.streams.iter().position(|stream| stream.permit.is_some()) {
                self.cut(at, Cut::Overdue, gate);
            }
        }
    }

    fn is_withheld(&self, from: End, &Frame { stream, ref content }: &Frame) -> bool {
        let is_refused = self.leaving.stage == Stage::Final && stream > self.last_admitted && stream % 2 == 1;
        let is_silenced = || {
            matches!(content, Content::Data { .. } | Content::Headers { .. })
                && self.position(stream).is_some_and(|at| self.streams[at].silenced[from as usize])
        };
        is_refused || self.leaving.ended_by_us.contains(&stream) || is_silenced()
    }

    /// Gives the sender of withheld bytes the window that its receiver would have.
    fn discard(&mut self, from: End, id: u32, length: u32, gate: &impl Gatekeeper<Permit = P>) {
        let back = if from == End::Client { End::Application } else { End::Client };
        let open_at = self.position(id);
        let to_sender = &mut self.directions[back as usize].added;
        frames::write(frames::WINDOW_UPDATE, 0, 0, &length.to_be_bytes(), to_sender);
        match (open_at, from) {
            (Some(at), End::Client) => self.cut(at, Cut::WroteAfterItsEnd, gate),
            (Some(_), End::Application) => {
                frames::write(frames::WINDOW_UPDATE, 0, id, &length.to_be_bytes(), to_sender);
            }
            (None, _) => {}
        }
    }

    /// Breaks one write off, with an answer that has its client try elsewhere.
    fn cut(&mut self, at: usize, why: Cut, gate: &impl Gatekeeper<Permit = P>) {
        gate.report_cut(why);
        let ([to_application, to_client], stream) = (&mut self.directions, &mut self.streams[at]);
        reset(stream.id, CANCEL, &mut to_application.added);
        let [request_is_over, response_is_over] = [0, 1].map(|end| stream.ended[end] || stream.silenced[end]);
        let mut block = Vec::new();
        let fields = match stream.status {
            _ if response_is_over => None,
            None => {
                let (head, ()) = Refusal::CLOSED.http2_response(stream.is_grpc).into_parts();
                hpack::write_field(":status", head.status.as_str().as_bytes(), &mut block);
                Some(head.headers)
            }
            // A gRPC client would not retry after a reset.
            Some(_) => stream.is_grpc.then(|| Refusal::CLOSED.grpc_trailers()),
        };
        if let Some(fields) = &fields {
            fields.iter().for_each(|(name, value)| hpack::write_field(name.as_str(), value.as_bytes(), &mut block));
            let flags = frames::END_HEADERS | frames::END_STREAM;
            frames::write(frames::HEADERS, flags, stream.id, &block, &mut to_client.added);
        }
        if fields.is_none() || !request_is_over {
            reset(stream.id, if fields.is_some() { NO_ERROR } else { INTERNAL_ERROR }, &mut to_client.added);
        }
        stream.silenced = [true; 2];
        self.remove(at);
    }

    fn go_away(&mut self, stage: Stage, last_stream: u32) {
        self.leaving.stage = stage;
        let payload = [self.leaving.lower_last_stream(last_stream), NO_ERROR].map(u32::to_be_bytes);
        frames::write(frames::GOAWAY, 0, 0, payload.as_flattened(), self.frames_for_client());
    }

    fn frames_for_client(&mut self) -> &mut Vec<u8> {
        &mut self.directions[End::Application as usize].added
    }
}

fn reset(stream: u32, code: u32, out: &mut Vec<u8>) {
    frames::write(frames::RST_STREAM, 0, stream, &code.to_be_bytes(), out);
}
