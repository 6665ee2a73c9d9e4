"""A filter for Heat's pipeline that admits only requests with the instance's password as their token.

Heat's own filters ask Keystone, and the releases that TripleO uses have none for a fixed credential.
"""
import hmac

REFUSAL = b'{"error": {"message": "the X-Auth-Token is not the password of this Heat"}}'


def filter_factory(_global_conf, password_file):
    with open(password_file, "rb") as source:
        password = source.read().strip()
    if not password:
        raise ValueError(password_file + " is empty")

    def wrap(app):
        def guarded(environ, start_response):
            token = environ.get("HTTP_X_AUTH_TOKEN", "").encode("utf-8", "replace")
            if hmac.compare_digest(token, password):
                return app(environ, start_response)
            start_response("401 Unauthorized", [("Content-Type", "application/json"), ("Content-Length", str(len(REFUSAL)))])
            return [REFUSAL]

        return guarded

    return wrap
