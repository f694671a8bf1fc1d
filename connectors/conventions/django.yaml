title: django-prometheus
rank: 10
histograms: {django_http_requests_latency_seconds_by_view_method: 1}
prefixes: [django_]
failed: django_http_responses_total_by_status_view_method_total
