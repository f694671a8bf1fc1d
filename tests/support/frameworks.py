"""One route in FastAPI or in Django, instrumented as their manuals say. The arguments are the framework and the port.

`GET /items` takes 20 ms, and raises an exception if it is given `fail=1`.
"""

import sys
import time

import uvicorn

urlpatterns = []


def items(fail: int = 0):
    time.sleep(0.02)
    if fail:
        raise RuntimeError("asked to fail")
    return {}


def with_fastapi():
    from fastapi import FastAPI
    from prometheus_fastapi_instrumentator import Instrumentator

    app = FastAPI()
    app.get("/items")(items)
    Instrumentator().instrument(app).expose(app)
    return app


def with_django():
    from django.conf import settings
    from django.core.asgi import get_asgi_application
    from django.http import JsonResponse
    from django.urls import include, path

    middleware = [f"django_prometheus.middleware.Prometheus{when}Middleware" for when in ("Before", "After")]
    settings.configure(
        ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], INSTALLED_APPS=["django_prometheus"], MIDDLEWARE=middleware
    )
    app = get_asgi_application()
    urlpatterns.append(path("items", lambda request: JsonResponse(items("fail" in request.GET)), name="items"))
    urlpatterns.append(path("", include("django_prometheus.urls")))
    return app


if __name__ == "__main__":
    app = {"fastapi": with_fastapi, "django": with_django}[sys.argv[1]]()
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="critical", lifespan="off")
