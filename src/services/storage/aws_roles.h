/* Temporary credentials from AWS's services, at the addresses that its own variables give. */
#pragma once

#include "lib/failure.h"

struct credentials {
    char access_key[129], secret_key[129], session_token[8192];
    uint64_t expires; /* wall clock; zero if that is not known */
};

/* NULL if it is unset or empty. */
const char *aws_variable(const char *name);
/* `token` and `expiry`, a time in RFC 3339, may be NULL. */
int aws_fill(struct credentials *credentials, const char *access_key, const char *secret_key,
             const char *token, const char *expiry, struct failure *failure);

/* By STS, for AWS_ROLE_ARN, with the token in AWS_WEB_IDENTITY_TOKEN_FILE. */
int aws_assume_web_identity(struct credentials *ret_credentials, struct failure *failure);
/* Of an ECS task or an EKS pod. */
int aws_ask_container_agent(struct credentials *ret_credentials, struct failure *failure);
/* Of an EC2 instance's role, by IMDSv2. */
int aws_ask_instance(struct credentials *ret_credentials, struct failure *failure);
