#include "proxyd/connection.h"

#include "lib/base/clock.h"
#include "lib/net/socks.h"
#include "lib/tls/hello.h"
#include "proxyd/flows.h"
#include "tests/unit/proxyd/fixture.h"
#include "tests/unit/unit.h"

/*
 * One end of a connection, in memory. It stands where TLS would, between a stream and its socket.
 */
struct fake_peer {
    struct stream_layer layer;
    struct slice unread;
    struct buffer received;
    char storage[4096];
};

static struct fake_peer client, origin;
static struct proxy_sandbox *sandbox;
static struct client_connection *connection;

static ssize_t peer_read(struct stream_layer *layer, char *out, size_t size)
{
    struct fake_peer *peer = CONTAINER_OF(layer, struct fake_peer, layer);
    const struct slice bytes = slice_head(peer->unread, size);

    if (bytes.size == 0)
        return -EAGAIN;
    memcpy(out, bytes.data, bytes.size);
    peer->unread = slice_skip(peer->unread, bytes.size);
    return (ssize_t)bytes.size;
}

static ssize_t peer_write(struct stream_layer *layer, struct slice bytes)
{
    buffer_add(&CONTAINER_OF(layer, struct fake_peer, layer)->received, bytes);
    return (ssize_t)bytes.size;
}

static bool peer_holds_input(const struct stream_layer *layer)
{
    (void)layer;
    return false;
}

static void peer_ignore(struct stream_layer *layer)
{
    (void)layer;
}

static void attach(struct fake_peer *peer, struct stream *stream)
{
    *peer = (struct fake_peer){
        .layer = {peer_read, peer_write, peer_holds_input, peer_ignore, peer_ignore}};
    peer->received = BUFFER_IN(peer->storage);
    stream->layer = &peer->layer;
}

/* A `port` of 0 is a client of listen.proxy. */
static void accept_client(const char *egress, uint16_t port)
{
    sandbox = fixture_start(egress);

    const struct flow_info flow = {
        .sandbox = sandbox, .address = IPV4(192, 0, 2, 7), .port = port, .via_listener = port == 0};
    connection = connection_new(&flow, fixture_idle_descriptor());
    assert_non_null(connection);
    assert_int_equal(connection->state, CONNECTION_ACCEPTED);
    attach(&client, &connection->client.stream);
}

static void client_sends(struct slice bytes)
{
    client.unread = bytes;
    watch_wake_to_read(&connection->client.stream.watch);
    fixture_run_loop();
}

/* The smallest ClientHello that names a server. Valid until the next call. */
static struct slice hello_for(const char *name)
{
    static char storage[512];
    struct buffer hello = BUFFER_IN(storage);
    const size_t size = strlen(name);

    buffer_add(&hello, SLICE("\x16\x03\x01"));
    buffer_add_integer(&hello, size + 56, 2);
    buffer_add_integer(&hello, 1, 1);
    buffer_add_integer(&hello, size + 52, 3);
    buffer_add(&hello, SLICE("\x03\x03"
                             "thirty-two bytes that are random"
                             "\x00\x00\x02\x13\x01\x01\x00"));
    buffer_add_integer(&hello, size + 9, 2);
    buffer_add_integer(&hello, 0, 2);
    buffer_add_integer(&hello, size + 5, 2);
    buffer_add_integer(&hello, size + 3, 2);
    buffer_add_integer(&hello, 0, 1);
    buffer_add_prefixed(&hello, slice_of(name), 2);
    return buffer_slice(&hello);
}

static void dial_succeeds(void)
{
    struct upstream_connection *upstream = connection->upstream;

    fixture_open_upstream(upstream);
    attach(&origin, &upstream->stream);
    upstream->calls->connected(upstream->owner, upstream, NULL);
    fixture_run_loop();
}

static void dial_fails(enum reason reason)
{
    struct upstream_connection *upstream = connection->upstream;

    upstream->calls->connected(upstream->owner, upstream, &(struct error){.reason = reason});
    fixture_run_loop();
}

static void assert_closed(void)
{
    assert_true(list_is_empty(&sandbox->connections));
    assert_int_equal(sandbox->slot_count, 0);
}

#define assert_state(expected)                                                                     \
    (assert_false(list_is_empty(&sandbox->connections)),                                           \
     assert_int_equal(connection->state, expected))

#define SOCKS_REQUEST_FOR_SSH                                                                      \
    SLICE("\x05\x01\x00\x03\x06"                                                                   \
          "a.test\x00\x16")

/* Leaves the connection in TUNNEL_SNIFFING, with a.test:22 as its origin. */
static void connect_by_socks(const char *egress)
{
    accept_client(egress, 0);
    connection_start_socks(connection);
    assert_state(CONNECTION_SOCKS);
    client_sends(SOCKS_REQUEST_FOR_SSH);
    assert_state(CONNECTION_SOCKS_DIALING);
    assert_int_equal(buffer_size(&client.received), 0);
    dial_succeeds();
    assert_state(CONNECTION_TUNNEL_SNIFFING);
    assert_int_equal(client.storage[1], SOCKS_SUCCEEDED);
    buffer_clear(&client.received);
}

static unsigned states_reachable_from(enum connection_state start)
{
    unsigned reached = 1U << start;

    for (int round = 0; round < CONNECTION_STATE_COUNT; round++)
        for (int state = 0; state < CONNECTION_STATE_COUNT; state++)
            for (int event = 0; event < CONNECTION_EVENT_COUNT && (reached >> state & 1); event++)
                reached |= 1U << connection_next_state(state, event);
    return reached & ~(1U << CONNECTION_INVALID);
}

TEST(every_state_is_reachable_and_a_tunnel_is_final)
{
    assert_int_equal(states_reachable_from(CONNECTION_ACCEPTED),
                     (1U << CONNECTION_STATE_COUNT) - 2);
    assert_int_equal(states_reachable_from(CONNECTION_TUNNEL), 1U << CONNECTION_TUNNEL);
}

TEST(refused_connection_can_go_on_only_to_http)
{
    for (int event = 0; event < CONNECTION_EVENT_COUNT; event++)
        assert_int_equal(connection_next_state(CONNECTION_REFUSING, event),
                         event == ON_HTTP_CLIENT ? CONNECTION_HTTP : CONNECTION_INVALID);
}

TEST(idle_tunnel_takes_about_one_kibibyte)
{
    assert_in_range(sizeof(struct client_connection) + sizeof(struct upstream_connection), 0, 1152);
}

TEST(allowed_hello_is_dialled_and_then_relayed)
{
    const struct slice hello = hello_for("a.test");

    accept_client("allow: a.test", 443);
    connection_start_transparent(connection);
    client_sends(slice_head(hello, 20));
    assert_state(CONNECTION_SNIFFING);
    client_sends(slice_skip(hello, 20));
    assert_state(CONNECTION_DIALING);
    dial_succeeds();
    assert_state(CONNECTION_TUNNEL);
    assert_true(slice_equal(buffer_slice(&origin.received), hello));
    connection_close(connection, REASON_NONE);
    assert_closed();
}

TEST(denied_hello_gets_an_alert)
{
    accept_client("allow: a.test", 443);
    connection_start_transparent(connection);
    client_sends(hello_for("b.test"));
    assert_closed();
    assert_int_equal(fixture_last_denial(), REASON_NOT_ALLOWED);
    assert_true(slice_equal(buffer_slice(&client.received), TLS_ALERT_ACCESS_DENIED));
}

TEST(failed_dial_gets_an_alert)
{
    accept_client("allow: a.test", 443);
    connection_start_transparent(connection);
    client_sends(hello_for("a.test"));
    dial_fails(REASON_CONNECT_REFUSED);
    assert_closed();
    assert_true(slice_equal(buffer_slice(&client.received), TLS_ALERT_INTERNAL_ERROR));
}

TEST(host_with_rules_on_requests_is_inspected_before_any_dial)
{
    accept_client("allow: 'GET a.test'", 443);
    connection_start_transparent(connection);
    client_sends(hello_for("a.test"));
    assert_state(CONNECTION_TLS_HANDSHAKE);
    assert_null(connection->upstream);
    connection->handshake.handler(connection->handshake.owner,
                                  &(struct error){.reason = REASON_CA_REJECTED});
    assert_closed();
    assert_int_equal(fixture_last_denial(), REASON_CA_REJECTED);
}

TEST(denied_request_leaves_http_open)
{
    accept_client("allow: a.test", 80);
    connection_start_transparent(connection);
    client_sends(SLICE("GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"));
    assert_state(CONNECTION_HTTP);
    assert_true(slice_starts_with(buffer_slice(&client.received), "HTTP/1.1 403"));
}

TEST(denied_port_waits_to_refuse_in_the_clients_protocol)
{
    accept_client("allow: a.test", 8080);
    connection_start_transparent(connection);
    assert_state(CONNECTION_REFUSING);
    client_sends(SLICE("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"));
    assert_state(CONNECTION_HTTP);
    assert_true(slice_starts_with(buffer_slice(&client.received), "HTTP/1.1 403"));
}

TEST(denied_port_cannot_be_rescued_by_an_allowed_name)
{
    accept_client("allow: 'a.test:8443'", 8443);
    connection_start_transparent(connection);
    client_sends(hello_for("a.test"));
    assert_closed();
    assert_true(slice_equal(buffer_slice(&client.received), TLS_ALERT_ACCESS_DENIED));
}

TEST(early_dial_to_an_address_needs_no_sniffing)
{
    accept_client("ask: '192.0.2.7:22'", 22);
    connection_start_transparent(connection);
    assert_state(CONNECTION_DIALING_EARLY);
    dial_succeeds();
    assert_state(CONNECTION_TUNNEL);
}

TEST(denied_approval_refuses_an_early_dial)
{
    accept_client("ask: '192.0.2.7:22'", 22);
    connection_start_transparent(connection);
    fixture_answer_approval(REASON_APPROVAL_DENIED);
    assert_state(CONNECTION_REFUSING);
    assert_null(connection->upstream);
    assert_int_equal(fixture_last_denial(), REASON_APPROVAL_DENIED);
}

TEST(approval_is_kept_for_the_clients_next_dial)
{
    const struct slice request = SLICE("CONNECT a.test:22 HTTP/1.1\r\n\r\n");

    accept_client("ask: 'a.test:22'", 0);
    connection_start_http(connection);
    client_sends(request);
    fixture_answer_approval(REASON_NONE);
    dial_fails(REASON_CONNECT_REFUSED);
    assert_state(CONNECTION_HTTP);
    client_sends(request);
    assert_state(CONNECTION_HTTP_DIALING);
    assert_true(list_is_empty(&sandbox->approvals));
}

TEST(tunnel_to_a_name_holds_the_clients_bytes_until_they_are_sniffed)
{
    connect_by_socks("allow: 'a.test:22'");
    client_sends(SLICE("GE"));
    assert_state(CONNECTION_TUNNEL_SNIFFING);
    assert_int_equal(buffer_size(&origin.received), 0);
    client_sends(SLICE("\x01\x02"));
    assert_state(CONNECTION_TUNNEL);
    assert_buffer(&origin.received, "GE\x01\x02");
}

TEST(tunnel_closes_if_the_hello_names_another_host)
{
    connect_by_socks("allow: ['a.test:22', 'b.test:22']");
    client_sends(hello_for("b.test"));
    assert_closed();
    assert_int_equal(fixture_last_denial(), REASON_NAME_MISMATCH);
    assert_int_equal(buffer_size(&origin.received), 0);
}

TEST(http_in_a_tunnel_hands_the_upstream_to_the_session)
{
    connect_by_socks("allow: 'a.test:22'");

    struct upstream_connection *upstream = connection->upstream;
    upstream->stream.layer = NULL; /* a layer would be taken for TLS */
    client_sends(SLICE("GET / HTTP/1.1\r\n"));
    assert_state(CONNECTION_HTTP);
    assert_null(connection->upstream);
    assert_ptr_not_equal(upstream->owner, connection);
    assert_non_null(upstream->http);
    connection_close(connection, REASON_NONE);
    assert_closed();
}

TEST(denied_socks_request_gets_its_code)
{
    accept_client("allow: b.test", 0);
    connection_start_socks(connection);
    client_sends(SOCKS_REQUEST_FOR_SSH);
    assert_closed();
    assert_int_equal(client.storage[1], SOCKS_NOT_ALLOWED);
}

TEST(connect_is_answered_after_the_dial_and_keeps_what_followed_it)
{
    accept_client("allow: 'a.test:22'", 0);
    connection_start_http(connection);
    client_sends(SLICE("CONNECT a.test:22 HTTP/1.1\r\n\r\nSSH-2.0-test\r\n"));
    assert_state(CONNECTION_HTTP_DIALING);
    assert_int_equal(buffer_size(&client.received), 0);
    dial_succeeds();
    assert_state(CONNECTION_TUNNEL);
    assert_true(slice_starts_with(buffer_slice(&client.received), "HTTP/1.1 200"));
    assert_buffer(&origin.received, "SSH-2.0-test\r\n");
}

TEST(connect_to_an_inspected_host_is_answered_without_a_dial)
{
    accept_client("allow: 'GET a.test'", 0);
    connection_start_http(connection);
    client_sends(SLICE("CONNECT a.test:443 HTTP/1.1\r\n\r\n"));
    assert_state(CONNECTION_SNIFFING);
    assert_null(connection->upstream);
    client_sends(hello_for("a.test"));
    assert_state(CONNECTION_TLS_HANDSHAKE);
}

TEST(silent_client_times_out_but_a_dial_does_not)
{
    const uint64_t much_later_ms = clock_now_ms() + 60000;

    accept_client("allow: a.test", 443);
    connection_start_transparent(connection);
    client_sends(hello_for("a.test"));
    connection_sweep(connection, much_later_ms);
    assert_state(CONNECTION_DIALING);

    connection = connection_new(&connection->client.flow, fixture_idle_descriptor());
    attach(&client, &connection->client.stream);
    connection_start_transparent(connection);
    assert_int_equal(sandbox->slot_count, 2);
    connection_sweep(connection, much_later_ms);
    assert_int_equal(sandbox->slot_count, 1);
}

TEST(policy_change_closes_only_what_it_denies)
{
    connect_by_socks("allow: 'a.test:22'");
    fixture_set_policy("allow: ['a.test:22', b.test]", NULL);
    flows_recheck(sandbox);
    assert_state(CONNECTION_TUNNEL_SNIFFING);
    fixture_set_policy("allow: b.test", NULL);
    flows_recheck(sandbox);
    assert_closed();
}

TEST(upstream_with_a_new_owner_outlives_its_client)
{
    struct error error;

    connect_by_socks("allow: 'a.test:22'");

    struct upstream_connection *upstream = connection->upstream;
    assert_ok(upstream_acquire_slot(upstream, &error));
    upstream_set_owner(upstream, NULL, NULL);
    stream_set_handler(&upstream->stream, NULL, NULL);
    connection->upstream = NULL;
    connection_close(connection, REASON_NONE);

    assert_int_equal(sandbox->slot_count, 1);
    assert_true(upstream_is_allowed(upstream));
    fixture_set_policy("allow: b.test", NULL);
    assert_false(upstream_is_allowed(upstream));
    upstream_close(upstream, REASON_POLICY_CHANGED);
    assert_closed();
}
