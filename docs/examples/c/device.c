#include "device.h"

#include <mosquitto.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

enum { RESEND_SECONDS = 5, MQTT_HEADER_BYTES = 5, SERVER_UNAVAILABLE = 3 };

static struct mosquitto *mqtt;
static char commands[48], responses[48], awaited_id[NAME_BYTES];
static struct reply latest;
static bool subscribed, answered;
static time_t resend_at;

void fail(const char *format, ...) {
	va_list args;
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(1);
}

void new_name(char name[NAME_BYTES]) {
	unsigned long long bits; /* Without a source of chance, use a boot counter and a serial number. */
	if (getentropy(&bits, sizeof bits) != 0) fail("no random numbers");
	snprintf(name, NAME_BYTES, "%016llx", bits);
}

const char *field(const struct reply *reply, const char *key) {
	char needle[24];
	int length = snprintf(needle, sizeof needle, " %s=", key);
	const char *found = strstr(reply->line, needle);
	return found ? found + length : NULL;
}

bool field_is(const struct reply *reply, const char *key, const char *value) {
	const char *found = field(reply, key);
	return found && strcspn(found, " ") == strlen(value) && strncmp(found, value, strlen(value)) == 0;
}

static void on_connect(struct mosquitto *m, void *data, int refusal) {
	if (refusal == 0) mosquitto_subscribe(m, NULL, responses, 0);
	else if (refusal != SERVER_UNAVAILABLE) fail("%s", mosquitto_connack_string(refusal));
}

static void on_subscribe(struct mosquitto *m, void *data, int id, int count, const int *granted) {
	subscribed = true;
	resend_at = 0;
}

static void on_message(struct mosquitto *m, void *data, const struct mosquitto_message *message) {
	const char *text = message->payload;
	size_t size = message->payloadlen;
	if (size == 0 || size >= PACKET_BYTES) return;
	const char *end = memchr(text, '\n', size);
	struct reply reply = {.ok = text[0] == 'o', .body_bytes = end ? text + size - end - 1 : 0};
	memcpy(reply.line, text, end ? (size_t)(end - text) : size);
	memcpy(reply.body, text + size - reply.body_bytes, reply.body_bytes);
	if (field_is(&reply, "id", awaited_id) && !field_is(&reply, "state", "pending")) {
		latest = reply;
		answered = true;
	}
}

void device_start(const char *client) {
	char host[64] = "127.0.0.1";
	int port = 1883;
	const char *url = getenv("TXGATE_URL"), *user = getenv("TXGATE_USER");
	if (url && sscanf(url, "tcp://%63[^:]:%d", host, &port) < 1) fail("write TXGATE_URL like tcp://host:1883");
	snprintf(commands, sizeof commands, "/proxy/commands/%s", client);
	snprintf(responses, sizeof responses, "/proxy/responses/%s", client);

	mosquitto_lib_init();
	if (!(mqtt = mosquitto_new(NULL, true, NULL))) fail("out of memory");
	if (user && *user) mosquitto_username_pw_set(mqtt, user, getenv("TXGATE_PASSWORD"));
	mosquitto_connect_callback_set(mqtt, on_connect);
	mosquitto_subscribe_callback_set(mqtt, on_subscribe);
	mosquitto_message_callback_set(mqtt, on_message);
	int error = mosquitto_connect(mqtt, host, port, 60);
	if (error) fail("%s:%d: %s", host, port, mosquitto_strerror(error));
}

struct reply ask(const void *body, size_t body_bytes, const char *format, ...) {
	char command[PACKET_BYTES];
	va_list args;
	va_start(args, format);
	size_t size = vsnprintf(command, sizeof command, format, args);
	va_end(args);
	if (MQTT_HEADER_BYTES + strlen(commands) + size + strlen(" id=") + NAME_BYTES + body_bytes > PACKET_BYTES)
		fail("the command does not fit a packet; shorten it, or send fragments");
	new_name(awaited_id);
	size += sprintf(command + size, " id=%s\n", awaited_id);
	memcpy(command + size, body, body_bytes);

	for (answered = false, resend_at = 0; !answered;) {
		if (subscribed && time(NULL) >= resend_at) {
			/* QoS 0: the reply is the receipt. */
			mosquitto_publish(mqtt, NULL, commands, size + body_bytes, command, 0, false);
			resend_at = time(NULL) + RESEND_SECONDS;
		}
		if (mosquitto_loop(mqtt, 1000, 1) != MOSQ_ERR_SUCCESS) {
			subscribed = false;
			sleep(1);
			mosquitto_reconnect(mqtt);
		}
	}
	return latest;
}
