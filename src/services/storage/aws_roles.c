#include "services/storage/aws_roles.h"

#include <curl/curl.h>
#include <strings.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"
#include "lib/clock.h"
#include "lib/io.h"
#include "lib/json.h"
#include "lib/text.h"
#include "services/storage/objects.h"
#include "services/storage/s3_xml.h"

#define REPLY_BYTES_MAX (64 * KIB)
#define CONNECT_PATIENCE_S 2L
#define PATIENCE_S 10L
#define INSTANCE_SERVICE "http://169.254.169.254"
#define CONTAINER_AGENT "http://169.254.170.2"
#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

struct question {
    const char *service; /* for a failure's text */
    const char *method, *url;
    const char *header, *form; /* or NULL */
};

const char *aws_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool keep(char *place, size_t capacity, const char *text) {
    return text && !strpbrk(text, "\r\n") &&
           (size_t)snprintf(place, capacity, "%s", text) < capacity;
}

int aws_fill(struct credentials *credentials, const char *access_key, const char *secret_key,
             const char *token, const char *expiry, struct failure *failure) {
    return keep(credentials->access_key, sizeof credentials->access_key, access_key) &&
                   keep(credentials->secret_key, sizeof credentials->secret_key, secret_key) &&
                   keep(credentials->session_token, sizeof credentials->session_token,
                        token ?: "") &&
                   (!expiry || parse_time(expiry, &credentials->expires))
               ? 0
               : fail(failure, -EBADMSG, "a key is missing from them, or malformed");
}

static size_t receive(char *data, size_t one, size_t size, void *reply) {
    buffer_append(reply, data, size);
    return ((struct buffer *)reply)->size > REPLY_BYTES_MAX ? 0 : size;
}

/* The reply ends in a terminator. */
static int ask(const struct question *question, struct buffer *reply, struct failure *failure) {
    CURL *curl = curl_easy_init();
    struct curl_slist *headers =
        question->header ? curl_slist_append(NULL, question->header) : NULL;
    long status = 0;
    curl_easy_setopt(curl, CURLOPT_URL, question->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_PATIENCE_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, PATIENCE_S);
    if (*store_location.s3_ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, store_location.s3_ca_file);
    if (question->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, question->form);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, question->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    *buffer_reserve(reply, 1) = '\0';
    if (code != CURLE_OK)
        return fail(failure, -EHOSTUNREACH, "%s does not answer: %s", question->service,
                    curl_easy_strerror(code));
    char *rest = reply->data;
    return status == 200 ? 0
                         : fail(failure, -EHOSTUNREACH, "%s answers with %ld %.40s",
                                question->service, status, xml_take(&rest, "Code") ?: "");
}

static int ask_for_json(const struct question *question, struct credentials *ret_credentials,
                        struct failure *failure) {
    AUTO_BUFFER struct buffer reply = {0};
    if (ask(question, &reply, failure) < 0)
        return failure->error;
    AUTO_JSON json_t *told = json_loads(reply.data, 0, NULL);
    return aws_fill(ret_credentials, json_get_string(told, "AccessKeyId"),
                    json_get_string(told, "SecretAccessKey"), json_get_string(told, "Token"),
                    json_get_string(told, "Expiration"), failure);
}

static char *first_line(char *text) {
    text[strcspn(text, "\r\n")] = '\0';
    return text;
}

/* It is rotated, so it is read each time. */
static int read_token(const char *path, struct buffer *token, struct failure *failure) {
    int result = read_file(path, REPLY_BYTES_MAX, token);
    if (result < 0)
        return fail_because(failure, result, "cannot read %s", path);
    first_line(token->data);
    return 0;
}

static const char *element_of(const struct buffer *reply, struct buffer *copy, const char *name) {
    buffer_printf(copy, "%s", reply->data);
    return xml_take(&(char *){copy->data}, name);
}

int aws_assume_web_identity(struct credentials *ret_credentials, struct failure *failure) {
    AUTO_BUFFER struct buffer token = {0}, form = {0}, reply = {0};
    if (!aws_variable("AWS_ROLE_ARN"))
        return fail(failure, -EINVAL, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
    if (read_token(aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"), &token, failure) < 0)
        return failure->error;
    query_add(&form, "Action", "AssumeRoleWithWebIdentity");
    query_add(&form, "Version", "2011-06-15");
    query_add(&form, "RoleArn", aws_variable("AWS_ROLE_ARN"));
    query_add(&form, "RoleSessionName", aws_variable("AWS_ROLE_SESSION_NAME") ?: "mayfly");
    query_add(&form, "WebIdentityToken", token.data);
    const char *region = aws_variable("AWS_REGION") ?: store_location.s3_region;
    AUTO_FREE char *usual = format_string("https://sts.%s.amazonaws.com%s/", region,
                                          after_prefix(region, "cn-") ? ".cn" : "");
    const char *url = aws_variable("AWS_ENDPOINT_URL_STS") ?: aws_variable("AWS_ENDPOINT_URL");
    if (ask(&(struct question){"STS", "POST", url ?: usual, .form = form.data}, &reply, failure) <
        0)
        return failure->error;
    AUTO_BUFFER struct buffer key = {0}, secret = {0}, session = {0}, expiry = {0};
    return aws_fill(ret_credentials, element_of(&reply, &key, "AccessKeyId"),
                    element_of(&reply, &secret, "SecretAccessKey"),
                    element_of(&reply, &session, "SessionToken"),
                    element_of(&reply, &expiry, "Expiration"), failure);
}

int aws_ask_container_agent(struct credentials *ret_credentials, struct failure *failure) {
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
               *file = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    AUTO_BUFFER struct buffer token = {0};
    if (file && read_token(file, &token, failure) < 0)
        return failure->error;
    AUTO_FREE char *url = path ? format_string(CONTAINER_AGENT "%s", path)
                               : copy_string(aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
    /* libcurl leaves out a header that has no value. */
    AUTO_FREE char *header = format_string(
        "Authorization: %s", token.data ?: aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") ?: "");
    return ask_for_json(&(struct question){"the container's agent", "GET", url, header},
                        ret_credentials, failure);
}

int aws_ask_instance(struct credentials *ret_credentials, struct failure *failure) {
    static const char service[] = "[snapshots] s3_credentials and AWS's variables are unset, and "
                                  "the instance's metadata service";
    if (strcasecmp(aws_variable("AWS_EC2_METADATA_DISABLED") ?: "", "true") == 0)
        return fail(failure, -ENOENT, "%s is disabled", service);
    const char *origin = aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") ?: INSTANCE_SERVICE;
    int size = (int)strlen(origin) - (origin[strlen(origin) - 1] == '/');
    AUTO_BUFFER struct buffer token = {0}, role = {0};
    AUTO_FREE char *token_url = format_string("%.*s/latest/api/token", size, origin),
                   *roles_url = format_string("%.*s" ROLES_PATH, size, origin);
    if (ask(&(struct question){service, "PUT", token_url,
                               "X-aws-ec2-metadata-token-ttl-seconds: 60", ""},
            &token, failure) < 0)
        return failure->error;
    AUTO_FREE char *header = format_string("X-aws-ec2-metadata-token: %s", first_line(token.data));
    if (ask(&(struct question){service, "GET", roles_url, header}, &role, failure) < 0)
        return failure->error;
    AUTO_FREE char *url = format_string("%s%s", roles_url, first_line(role.data));
    return ask_for_json(&(struct question){service, "GET", url, header}, ret_credentials, failure);
}
